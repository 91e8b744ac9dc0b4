version: 1
description: >
  The eight methods on frozen ResNet-18 features of Waterbirds, each with the same trainable layer and four
  candidate settings, and the linear probe beside them. A reduced form of the separability paper's table 2.
settings:
  dataset: waterbirds
  encoder: resnet18.a1_in1k
  frozen: true
  batch_size: 256
  epochs: 20
grid:
  seed: [0, 1, 2, 3, 4]
  method: [erm, irm, coral, mmd, mmd_b_fair, group_dro, reg, nc, linear_probe]
search: 4
