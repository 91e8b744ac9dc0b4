version: 1
description: >
  The three typical shifts over zeta on MNIST-concat, with a small CNN, and class imbalance at a quarter of
  the size. A reduced form of the separability paper's figures 4, 12 and 13.
settings:
  dataset: mnist_concat
  encoder: small_cnn
  epochs: 4
  validate_every: 0
runs:
  - {n: 10000, shift: spurious_correlation}
  - {n: 10000, shift: class_imbalance}
  - {n: 10000, shift: under_representation}
  - {n: 2500, shift: class_imbalance}
grid:
  zeta: [0.5, 0.7, 0.8, 0.9, 0.95, 0.99, 0.999]
  seed: [0, 1]
