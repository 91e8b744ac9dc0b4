version: 1
description: >
  Tables 2, 9 and 10 of the separability paper on Waterbirds, with its ResNet-18 recipe unchanged, for ERM and its
  three best methods. Reduced to one seed. On a processor without bfloat16, start with ERM and NC.
settings: {dataset: waterbirds, preset: separability_resnet18}
grid:
  method: [erm, nc, group_dro, reg]
