version: 1
description: >
  Validation of the forecast: logistic regression on the UCI Adult census table, 45,222 complete rows, one-hot
  coded. Give the file with --set data_path=FILE; y is an income above 50K, a is male, and sex is also among
  the features.
  36 small runs to calibrate on, 30 larger mixes to forecast, and repeated seeds for the noise floor.
settings:
  dataset: feature_table
  test_per_group: 500
  encoder: features
  standardize: true
  method: linear_probe
  C: 0.1
parts:
  - random_counts: {count: 36, total: [100, 400], minimum: 3, seed: 1, available: [12526, 20488, 1169, 9039]}
  - random_counts: {count: 30, total: [1000, 4000], minimum: 3, seed: 2, available: [12526, 20488, 1169, 9039]}
  - grid:
      counts: [[450, 50, 50, 450], [600, 600, 400, 400], [2000, 600, 100, 400]]
      seed: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]
