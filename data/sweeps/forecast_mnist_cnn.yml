version: 1
description: >
  Validation of the forecast: a small CNN trained on MNIST-concat.
  36 small runs to calibrate on, 30 larger mixes to forecast, and repeated seeds for the noise floor.
settings:
  dataset: mnist_concat
  encoder: small_cnn
  epochs: 8
  batch_size: 32
  lr: 0.002
  validate_every: 0
parts:
  - random_counts: {count: 36, total: [100, 400], minimum: 3, seed: 1}
  - random_counts: {count: 30, total: [1000, 4000], minimum: 3, seed: 2}
  - grid:
      counts: [[450, 50, 50, 450], [600, 600, 400, 400], [2000, 600, 100, 400]]
      seed: [0, 1, 2, 3, 4]
