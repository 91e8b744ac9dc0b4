version: 1
description: >
  Table 5 of the feature-learning paper: DFR on each text encoder before fine-tuning (the linear_probe rows)
  and after it (the runs of table 3).
settings: {dataset: multinli, preset: feature_learning_text, epochs: 5, weight_decay: 0, max_tokens: 150}
runs:
  - {encoder: google-bert/bert-base-uncased}
  - {encoder: google-bert/bert-large-uncased}
  - {encoder: microsoft/deberta-v3-base, max_tokens: 220}
  - {encoder: microsoft/deberta-v3-large, max_tokens: 220}
grid:
  method: [linear_probe, erm]
