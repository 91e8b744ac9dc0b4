version: 1
description: >
  The study in small: linear classifiers on 7³ mixes of MNIST-concat, with the settings of mnist_grid.
  The balanced mix and the last one calibrate the theory, and are left out of its score.
settings:
  dataset: mnist_concat
  n: 10000
  encoder: pixels
  method: linear_probe
  components: 200
  l2: 0.0001
parts:
  - grid:
      alpha_pos: &axis {start: 0.08, stop: 0.92, count: 7}
      alpha_neg: *axis
      beta: *axis
  - runs:
      - {alpha_pos: 0.98, alpha_neg: 0.98, beta: 0.5}
