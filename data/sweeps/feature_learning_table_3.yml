version: 1
description: "Table 3 of the feature-learning paper: four text encoders on MultiNLI."
settings: {dataset: multinli, preset: feature_learning_text, epochs: 5, weight_decay: 0, max_tokens: 150}
runs:
  - {encoder: google-bert/bert-base-uncased}
  - {encoder: google-bert/bert-large-uncased}
  - {encoder: microsoft/deberta-v3-base, max_tokens: 220}
  - {encoder: microsoft/deberta-v3-large, max_tokens: 220}
