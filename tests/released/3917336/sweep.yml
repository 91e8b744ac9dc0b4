version: 1
settings: {dataset: embeddings, data_path: embeddings.npz, encoder: features, counts: [50, 10, 10, 50]}
parts:
  - settings: {method: linear_probe, C: 1}
    grid: {seed: [0, 1]}
  - settings: {hidden: 8, epochs: 3, lr: 3e-2, batch_size: 16}
    grid: {method: [erm, group_dro]}
