version: 1
description: >
  The three typical shifts over zeta on resampled Waterbirds, which is not the paper's composited Waterbirds-ζ,
  on frozen ResNet-18 features and with every method at its defaults. The smallest group allows 1,000 distinct
  training images, so zeta stops at 0.99. A reduced form of table 5 and figures 7 and 9 to 12.
settings:
  dataset: waterbirds
  test_per_group: 300
  validation_per_group: 30
  n: 1000
  encoder: resnet18.a1_in1k
  frozen: true
  validate_every: 0
parts:
  - grid:
      method: [erm, group_dro, reg, nc]
      shift: &shifts [class_imbalance, spurious_correlation, under_representation]
      zeta: [0.5, 0.7, 0.8, 0.9, 0.95, 0.99]
      seed: &seeds [0, 1, 2, 3, 4]
  - grid:
      method: [irm, coral, mmd, mmd_b_fair]
      shift: *shifts
      zeta: [0.5, 0.7, 0.9]
      seed: *seeds
