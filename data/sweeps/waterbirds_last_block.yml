version: 1
description: >
  The eight methods of the separability paper's table 2 on Waterbirds, each with DFR, reduced: the last of
  ResNet-18's eight blocks is fine-tuned at 160 px for 2 epochs. All share ERM's best learning rate, and each has
  its own best option, by validation AA in waterbirds_last_block_search. Needs the text extra.
settings:
  dataset: waterbirds
  encoder: microsoft/resnet-18
  image_size: 160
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
