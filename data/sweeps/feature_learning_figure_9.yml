version: 1
description: "Figure 9 of the feature-learning paper: five augmentation policies on the four image datasets."
runs:
  - {dataset: waterbirds, preset: feature_learning_waterbirds}
  - {dataset: celeba, preset: feature_learning_celeba}
  - {dataset: fmow, preset: feature_learning_fmow}
  - {dataset: cxr, preset: feature_learning_cxr, method: rwy}
grid:
  augmentation: [none, default, mixup, random_erasing, augmix]
  seed: [0, 1, 2]
