version: 1
description: >
  Figures 9 to 11 of the feature-learning paper, tiny: one epoch of ERM with ResNet-18 at 64 px on 1,200 Waterbirds
  images at the official training mix, one seed. The splits are pooled and drawn anew, to make scoring cheap.
  AdamW's decay is decoupled, so it takes large values to matter in so few steps.
settings:
  dataset: waterbirds
  counts: [875, 46, 14, 265]
  test_per_group: 300
  validation_per_group: 133
  encoder: resnet18.a1_in1k
  image_size: 64
  epochs: 1
  lr: 0.001
  validate_every: 0
  dfr: true
parts:
  - grid: {augmentation: [default, none, mixup, random_erasing, augmix]}
  - grid: {weight_decay: [10, 100]}
  - settings: {epochs: 4, dfr_every: 1}
