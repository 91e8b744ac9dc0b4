version: 1
description: >
  ERM under the three typical shifts on CelebA-ζ, reduced: the whole of ResNet-18 at 64 px for 3 epochs on 1,000
  images, where the paper has 10,000. It is sized for a copy of 30,000 images, so it tests on 100 of each group,
  and repeats blond men as the paper does. Nothing is tuned.
settings:
  dataset: celeba_zeta
  test_per_group: 100
  n: 1000
  repeats: true
  encoder: resnet18.tv_in1k
  image_size: 64
  augmentation: none
  epochs: 3
grid:
  seed: [0, 1, 2]
  shift: [class_imbalance, spurious_correlation, under_representation]
  zeta: [0.5, 0.7, 0.9, 0.95, 0.99]
