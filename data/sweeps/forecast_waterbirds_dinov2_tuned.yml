version: 1
description: >
  Validation of the forecast on a transformer: the last block of DINOv2-small, fine-tuned on Waterbirds at 112 px,
  all splits pooled. Of seven learning rates and warm-ups tried on 200 images, this had the best WGA on 100
  validation images a group. 36 small runs to calibrate on, 30 larger mixes to forecast, and repeated seeds for the
  noise floor. Needs the text extra.
settings:
  dataset: waterbirds
  test_per_group: 300
  encoder: facebook/dinov2-small
  image_size: 112
  trained_blocks: 1
  augmentation: none
  lr: 0.0003
  warmup: 0.3
  epochs: 3
  batch_size: 16
  validate_every: 0
parts:
  - random_counts: {count: 36, total: [100, 400], minimum: 3, seed: 3, available: [5920, 2605, 531, 1532]}
  - random_counts: {count: 30, total: [1000, 4000], minimum: 3, seed: 4, available: [5920, 2605, 531, 1532]}
  - grid:
      counts: [[450, 50, 50, 450], [600, 600, 400, 400], [2000, 600, 100, 400]]
      seed: [0, 1, 2, 3]
