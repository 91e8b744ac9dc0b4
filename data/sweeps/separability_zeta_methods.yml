version: 1
description: >
  Tables 1 and 5 to 8 of the separability paper, at its settings: eight methods under the three typical shifts.
  Table 6 repeats table 1. CelebA-ζ has no validation split, so NC takes its anchors from the training set.
runs:
  - {dataset: waterbirds_zeta, n: 9410}
  - {dataset: celeba_zeta, n: 10000, repeats: true, anchors: training}
grid:
  preset: [separability_resnet18, separability_resnet50]
  method: [erm, irm, coral, mmd, mmd_b_fair, group_dro, reg, nc]
  shift: [class_imbalance, spurious_correlation, under_representation]
  zeta: [0.9, 0.7, 0.5]
  seed: [0, 1, 2]
