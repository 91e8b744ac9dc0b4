version: 1
description: "Figure 10 of the feature-learning paper: weight decay on the four image datasets."
runs:
  - {dataset: waterbirds, preset: feature_learning_waterbirds}
  - {dataset: celeba, preset: feature_learning_celeba}
  - {dataset: fmow, preset: feature_learning_fmow}
  - {dataset: cxr, preset: feature_learning_cxr, method: rwy}
grid:
  weight_decay: [0, 0.00001, 0.0001, 0.0003, 0.001, 0.003, 0.01]
  seed: [0, 1, 2]
