version: 1
description: >
  Validation of the forecast: a linear probe on frozen ResNet-18 features of Waterbirds, all splits pooled.
  36 small runs to calibrate on, 30 larger mixes to forecast, and repeated seeds for the noise floor.
settings:
  dataset: waterbirds
  test_per_group: 300
  encoder: resnet18
  image_size: 224
  frozen: true
  method: linear_probe
  C: 0.01
parts:
  - random_counts: {count: 36, total: [100, 400], minimum: 3, seed: 1, available: [5920, 2605, 531, 1532]}
  - random_counts: {count: 30, total: [1000, 4000], minimum: 3, seed: 2, available: [5920, 2605, 531, 1532]}
  - grid:
      counts: [[450, 50, 50, 450], [600, 600, 400, 400], [2000, 600, 100, 400]]
      seed: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]
