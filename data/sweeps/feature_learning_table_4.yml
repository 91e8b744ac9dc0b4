version: 1
description: "Table 4 of the feature-learning paper: BERT on MultiNLI with no, English or multilingual pretraining."
settings: {dataset: multinli, preset: feature_learning_text, epochs: 5, weight_decay: 0, max_tokens: 150}
runs:
  - {weights: random}
  - {weights: pretrained}
  - {encoder: google-bert/bert-base-multilingual-uncased}
