version: 1
description: >
  A smoke run, too small to rank methods: the eight methods, RWY and RWG, fine-tuning ResNet-18 on Waterbirds
  at 64 px for 2 epochs with one seed. Each also reports early stopping and DFR. The learning rate beat 3e-4
  in validation AA after one epoch of RWG; nothing else was tuned.
settings:
  dataset: waterbirds
  encoder: resnet18.a1_in1k
  image_size: 64
  epochs: 2
  lr: 0.001
  early_stopping: also
  dfr: true
grid:
  method: [erm, group_dro, reg, nc, irm, coral, mmd, mmd_b_fair, rwg, rwy]
