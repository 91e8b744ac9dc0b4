version: 1
description: >
  The eight methods of waterbirds_methods, with the settings chosen there. tests/trials/trial_boundaries.py
  then moves each one's boundary, and retrains its last layer.
settings:
  dataset: waterbirds
  encoder: resnet18.a1_in1k
  frozen: true
  batch_size: 256
  epochs: 20
runs:
  - {method: erm, lr: 0.003}
  - {method: irm, lr: 0.0003, penalty_weight: 1}
  - {method: coral, lr: 0.001, penalty_weight: 1}
  - {method: mmd, lr: 0.001, penalty_weight: 1}
  - {method: mmd_b_fair, lr: 0.001, penalty_weight: 1}
  - {method: group_dro, lr: 0.0001, eta: 0.001, C: 3}
  - {method: reg, lr: 0.0003, penalty_weight: 1}
  - {method: nc, lr: 0.0003, penalty_weight: 1}
grid:
  seed: [0, 1, 2]
