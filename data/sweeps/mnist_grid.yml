version: 1
description: >
  Figure 2 of the separability paper: a linear classifier on each of 49³ mixes of MNIST-concat, on 200
  principal components of the pixels. Two mixes calibrate the theory and are left out of its score:
  (alpha_pos, alpha_neg, beta) = (0.5, 0.5, 0.5) and (0.98, 0.98, 0.5).
settings:
  dataset: mnist_concat
  n: 10000
  encoder: pixels
  method: linear_probe
  components: 200
  l2: 0.0001
grid:
  alpha_pos: &axis {start: 0.02, stop: 0.98, count: 49}
  alpha_neg: *axis
  beta: *axis
