version: 1
description: "Figure 11 of the feature-learning paper: DFR after every epoch of ERM."
settings: {dfr_every: 1}
runs:
  - {dataset: waterbirds, preset: feature_learning_waterbirds}
  - {dataset: celeba, preset: feature_learning_celeba}
  - {dataset: fmow, preset: feature_learning_fmow}
  - {dataset: cxr, preset: feature_learning_cxr, method: rwy}
grid:
  seed: [0, 1, 2]
