version: 1
description: >
  The methods of waterbirds_last_block, with the settings chosen there, but at the separability paper's 224 px.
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
runs:
  - {method: erm}
  - {method: group_dro, C: 3}
  - {method: reg, penalty_weight: 3}
  - {method: nc, penalty_weight: 3}
  - {method: irm, penalty_weight: 1}
  - {method: coral, penalty_weight: 1}
  - {method: mmd, penalty_weight: 0.1}
  - {method: mmd_b_fair, penalty_weight: 1}
grid:
  seed: [0, 1, 2]
