version: 1
description: >
  The eight methods of the separability paper's tables 2, 9 and 10 on CelebA, each with DFR, reduced: the whole of
  ResNet-18 at 64 px for 3 epochs, on 13,260 images at the official mix. It is sized for a copy of 30,000 images,
  whose official test split has only 16 blond men, so it holds out groups of its own. The paper's SGD takes 200
  times as many steps, so this has our default optimiser. Nothing is tuned.
settings:
  dataset: celeba
  test_per_group: 100
  validation_per_group: 40
  counts: [5835, 5448, 1864, 113]
  encoder: resnet18.tv_in1k
  image_size: 64
  augmentation: none
  batch_size: 256
  epochs: 3
  dfr: true
grid:
  method: [erm, nc, group_dro, reg, irm, coral, mmd, mmd_b_fair]
