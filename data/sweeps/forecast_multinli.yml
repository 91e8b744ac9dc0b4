version: 1
description: >
  Validation of the forecast: contradiction against the rest, with negation as the attribute, by a linear
  probe on frozen MiniLM features of MultiNLI's 9,815 matched development pairs. Give the file with --set
  data_path=FILE; it needs the fields premise, hypothesis and label.
  36 small runs to calibrate on, 30 larger mixes to forecast, and repeated seeds for the noise floor.
settings:
  dataset: text_table
  text_column: premise
  text_pair_column: hypothesis
  label_column: label
  positive_label: contradiction
  attribute_column: negation
  test_per_group: 80
  encoder: sentence-transformers/all-MiniLM-L6-v2
  max_tokens: 64
  frozen: true
  method: linear_probe
  C: 0.01
parts:
  - random_counts: {count: 36, total: [100, 400], minimum: 3, seed: 1, available: [6344, 98, 2629, 424]}
  - random_counts: {count: 30, total: [1000, 4000], minimum: 3, seed: 2, available: [6344, 98, 2629, 424]}
  - grid:
      counts: [[600, 80, 60, 260], [900, 90, 450, 400], [2400, 90, 150, 400]]
      seed: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]
