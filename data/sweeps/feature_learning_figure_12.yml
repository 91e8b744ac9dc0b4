version: 1
description: >
  Figure 12 of the feature-learning paper: DFR after every epoch of Group DRO. The paper does not say which of
  its candidates it drew; put here the ones that feature_learning_table_1 selects.
settings: {method: group_dro, schedule: constant, dfr_every: 1}
runs:
  - {dataset: waterbirds, preset: feature_learning_waterbirds, lr: 0.001, weight_decay: 0.0001}
  - {dataset: celeba, preset: feature_learning_celeba, lr: 0.0001, weight_decay: 0.0001}
  - {dataset: fmow, preset: feature_learning_fmow, lr: 0.001, weight_decay: 0.001}
grid:
  seed: [0, 1, 2]
