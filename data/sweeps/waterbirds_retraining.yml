version: 1
description: >
  Table 1 and figures 11 and 12 of the feature-learning paper on Waterbirds, reduced: ResNet-18 at 112 px for
  3 epochs with one seed, where the paper has ResNet-50 at 224 px for 100. The rest is its recipe, untuned.
  These weights need the text extra; timm's default ones adapt too slowly for so short a run.
settings:
  dataset: waterbirds
  preset: feature_learning_waterbirds
  encoder: microsoft/resnet-18
  image_size: 112
  epochs: 3
  early_stopping: also
runs:
  - {method: erm, dfr_every: 1}
  - {method: group_dro, schedule: constant, dfr_every: 1}
  - {method: rwg}
  - {method: rwy}
