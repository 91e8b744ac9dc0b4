version: 1
description: >
  Validation of the forecast on a network, reduced: the last block of ResNet-18, fine-tuned on Waterbirds at 84 px,
  all splits pooled. No setting was tuned for it. 36 small runs to calibrate on, and 30 larger mixes to forecast.
  Needs the text extra.
settings:
  dataset: waterbirds
  test_per_group: 300
  encoder: microsoft/resnet-18
  image_size: 84
  trained_blocks: 1
  augmentation: none
  lr: 0.001
  epochs: 2
  batch_size: 16
  validate_every: 0
parts:
  - random_counts: {count: 36, total: [100, 400], minimum: 3, seed: 5, available: [5920, 2605, 531, 1532]}
  - random_counts: {count: 30, total: [1000, 4000], minimum: 3, seed: 6, available: [5920, 2605, 531, 1532]}
