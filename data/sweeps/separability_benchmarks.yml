version: 1
description: >
  Tables 2, 9 and 10 and figures 5 and 14 of the separability paper, at its settings: eight methods with three
  encoders on three datasets. The paper gives no penalty weights, so each method has its defaults.
grid:
  dataset: [metashift, waterbirds, celeba]
  preset: [separability_resnet18, separability_resnet50, separability_vit]
  method: [erm, irm, coral, mmd, mmd_b_fair, group_dro, reg, nc]
  seed: [0, 1, 2, 3, 4]
