version: 1
description: ERM on Waterbirds with every training setting at its default, but on images of 112 px, and with DFR.
settings: {dataset: waterbirds, encoder: resnet18.a1_in1k, image_size: 112, dfr: true}
