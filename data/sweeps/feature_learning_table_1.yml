version: 1
description: >
  Tables 1 and 2 of the feature-learning paper: ERM, RWY, RWG and Group DRO on six datasets. The presets are
  table 2. Each run gives four cells: last epoch or early stopped (es_*), with its own head or DFR (dfr_*).
  Group DRO has the paper's search (B.1); choose among its candidates on validation WGA. As in its authors' code,
  its rate is constant on images, and BERT's gradients are clipped.
  Some exponents of that search are illegible in our copy of the paper, and are our best reading.
settings:
  early_stopping: also
parts:
  - runs:
      - {dataset: waterbirds, preset: feature_learning_waterbirds}
      - {dataset: celeba, preset: feature_learning_celeba}
      - {dataset: fmow, preset: feature_learning_fmow}
      - {dataset: multinli, preset: feature_learning_text, max_tokens: 150}
      - {dataset: civilcomments, preset: feature_learning_text}
    grid: {method: [erm, rwy, rwg], seed: [0, 1, 2]}
  - settings: {dataset: cxr, preset: feature_learning_cxr}  # its training split has no attribute
    grid: {method: [erm, rwy], seed: [0, 1, 2]}

  - settings: &waterbirds {dataset: waterbirds, preset: feature_learning_waterbirds, method: group_dro, schedule: constant}
    runs:
      - {lr: 0.001, weight_decay: 0.0001}
      - {lr: 0.0001, weight_decay: 0.1}
      - {lr: 0.00001, weight_decay: 1}
    grid: {C: [0, 1, 2, 3, 4, 5], seed: [0, 1, 2]}
  - settings: *waterbirds
    grid:
      lr: [0.001]
      weight_decay: [0, 0.00001, 0.0003, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1]
      seed: [0, 1, 2]
  - settings: &celeba {dataset: celeba, preset: feature_learning_celeba, method: group_dro, schedule: constant}
    runs:
      - {lr: 0.0001, weight_decay: 0.0001}
      - {lr: 0.0001, weight_decay: 0.01}
      - {lr: 0.00001, weight_decay: 0.1}
    grid: {C: [0, 1, 2, 3, 4, 5], seed: [0, 1, 2]}
  - settings: *celeba
    grid:
      lr: [0.0001]
      weight_decay: [0, 0.00001, 0.00003, 0.0003, 0.001, 0.003]
      seed: [0, 1, 2]
  - settings: {dataset: fmow, preset: feature_learning_fmow, method: group_dro, schedule: constant}
    runs:
      - {lr: 0.001, weight_decay: 0.001}
      - {lr: 0.0001, weight_decay: 0.001}
      - {lr: 0.0001, weight_decay: 0.01}
      - {lr: 0.00001, weight_decay: 0.1}
    grid: {C: [0, 1, 2, 3, 4, 5]}
  - settings: {dataset: multinli, preset: feature_learning_text, max_tokens: 150, method: group_dro, max_grad_norm: 1, lr: 0.00002}
    grid: {weight_decay: [0, 0.01, 0.1, 1], C: [0, 1, 3, 5]}
  - settings: {dataset: civilcomments, preset: feature_learning_text, method: group_dro, max_grad_norm: 1}
    runs:
      - {lr: 0.00001, weight_decay: 0.1}
      - {lr: 0.00001, weight_decay: 0.01}
      - {lr: 0.0001, weight_decay: 0.01}
    grid: {C: [0, 3, 5]}
