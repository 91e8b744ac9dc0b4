version: 1
description: >
  Figures 9 and 10 of the feature-learning paper on Waterbirds, reduced: ERM with ResNet-18 at 112 px for 3 epochs
  on 1,600 images at the official mix. The default recipe has a second seed, to show the noise. The paper takes
  100 times as many steps, so a weight decay here shrinks the weights as much as a hundredth of it does there.
settings:
  dataset: waterbirds
  n: 1600
  preset: feature_learning_waterbirds
  encoder: microsoft/resnet-18
  image_size: 112
  epochs: 3
  validate_every: 0
parts:
  - grid: {augmentation: [default, none, mixup, random_erasing, augmix]}
  - grid: {weight_decay: [0.1, 1]}
  - grid: {seed: [1]}
