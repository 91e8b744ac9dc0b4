version: 1
description: >
  The search behind waterbirds_last_block: three candidates a method, the first being its default, on one seed.
  The one with the best validation AA is kept. Needs the text extra.
settings:
  dataset: waterbirds
  encoder: microsoft/resnet-18
  image_size: 160
  trained_blocks: 1
  augmentation: none
  optimizer: adamw
  lr: 0.0003
  epochs: 2
  validate_every: 0
  dfr: true
parts:
  - grid: {method: [erm], lr: [0.0003, 0.001, 0.0001]}
  - grid: {method: [reg, nc], penalty_weight: [1, 0.3, 3]}
  - grid: {method: [coral, mmd, mmd_b_fair], penalty_weight: [1, 0.1, 10]}
  - grid: {method: [irm], penalty_weight: [100, 10, 1]}
  - runs:
      - {method: group_dro}
      - {method: group_dro, eta: 0.1}
      - {method: group_dro, C: 3}
