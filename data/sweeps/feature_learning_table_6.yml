version: 1
description: "Table 6 of the feature-learning paper: weight decay for BERT on MultiNLI."
settings: {dataset: multinli, preset: feature_learning_text, epochs: 5, max_tokens: 150}
grid:
  weight_decay: [0, 1, 3, 10, 30, 100]
