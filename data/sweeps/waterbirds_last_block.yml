version: 1
description: >
  The eight methods of the separability paper's table 2 on Waterbirds, each with DFR, reduced: the last of
  ResNet-18's eight blocks is fine-tuned at 160 px for 2 epochs. The optimiser gave ERM the best validation AA in
  waterbirds_last_block_search, and each method's own options are its defaults. Needs the text extra.
  Only seed 0 is recorded.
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
grid:
  seed: [0, 1, 2]
  method: [erm, group_dro, reg, nc, irm, coral, mmd, mmd_b_fair]
