version: 1
description: >
  The search behind waterbirds_last_block: ERM with four optimiser settings, on a quarter of the training images
  at the official mix, scored on the validation split alone.
settings:
  dataset: waterbirds
  evaluate_on: validation
  n: 1200
  encoder: microsoft/resnet-18
  image_size: 160
  trained_blocks: 1
  augmentation: none
  epochs: 2
runs:
  - {optimizer: adamw, lr: 0.0003}
  - {optimizer: adamw, lr: 0.003}
  - {optimizer: sgd, lr: 0.003}
  - {optimizer: sgd, lr: 0.03}
