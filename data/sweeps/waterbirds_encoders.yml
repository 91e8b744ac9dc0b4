version: 1
description: >
  Frozen encoders on Waterbirds, each with a plain linear probe and with DFR. The second part keeps only the
  leading principal components, which gives poorer features on which to test what m₁ predicts.
settings:
  dataset: waterbirds
  frozen: true
  method: linear_probe
  C: 0.01
  dfr: true
parts:
  - runs: &encoders
      - {encoder: resnet18, image_size: 224}
      - {encoder: resnet18, image_size: 112}
      - {encoder: resnet50, image_size: 112}
      - {encoder: facebook/dinov2-small, image_size: 112}
    grid:
      seed: [0, 1, 2]
  - runs: *encoders
    grid:
      components: [2, 8, 32, 128]
