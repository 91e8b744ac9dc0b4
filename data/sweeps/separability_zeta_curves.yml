version: 1
description: >
  Figures 4 and 7 to 13 of the separability paper, at its settings: accuracy over zeta under the three typical
  shifts. The paper gives the range of zeta but not the values in it.
parts:
  # Figures 4, 7, 8 and 12
  - runs:
      - {dataset: waterbirds_zeta, n: 20000}
      - {dataset: celeba_zeta, n: 10000, repeats: true}
    grid:
      preset: [separability_resnet18, separability_resnet50, separability_vit]
      shift: &shifts [class_imbalance, spurious_correlation, under_representation]
      zeta: &zetas [0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99, 0.995, 0.999]
      seed: &seeds [0, 1, 2, 3, 4]
  # Figures 9 to 11
  - settings: {dataset: waterbirds_zeta, n: 20000, preset: separability_resnet50}
    grid:
      method: [group_dro, reg, nc]
      shift: *shifts
      zeta: *zetas
      seed: [0, 1, 2]
  # Figure 13, whose third size is in the first part
  - settings: {dataset: waterbirds_zeta, preset: separability_resnet50, shift: class_imbalance}
    grid:
      n: [5000, 9410]
      zeta: *zetas
      seed: *seeds
