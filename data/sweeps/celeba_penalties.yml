version: 1
description: >
  The two methods that fall behind ERM in celeba_methods, with lighter penalties. They were run after those results
  were seen, to look for the cause, so they are no part of that comparison.
settings:
  dataset: celeba
  test_per_group: 100
  validation_per_group: 40
  counts: [5835, 5448, 1864, 113]
  encoder: resnet18.tv_in1k
  image_size: 64
  augmentation: none
  batch_size: 256
  epochs: 3
  dfr: true
runs:
  - {method: irm, penalty_weight: 1}
  - {method: mmd_b_fair, penalty_weight: 0.1}
