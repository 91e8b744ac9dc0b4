version: 1
description: >
  ERM as in waterbirds_last_block, but at the separability paper's 224 px, to show what the smaller images cost.
  Needs the text extra.
settings:
  dataset: waterbirds
  encoder: microsoft/resnet-18
  image_size: 224
  trained_blocks: 1
  augmentation: none
  optimizer: adamw
  lr: 0.001
  epochs: 2
  validate_every: 0
  dfr: true
grid:
  seed: [0, 1, 2]
