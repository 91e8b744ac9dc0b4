version: 1
description: >
  Reduced: DistilBERT for one epoch on 2,000 of the 9,815 matched development pairs of MultiNLI, which are
  split 60/20/20 by premise.
  Give the file with --set data_path=FILE; it needs the fields premise, hypothesis and label. Nothing was tuned.
settings:
  dataset: text_table
  text_column: premise
  text_pair_column: hypothesis
  label_column: label
  attribute_column: negation
  split_by: premise
  n: 2000
  encoder: distilbert/distilbert-base-uncased
  max_tokens: 64
  lr: 0.00005
  schedule: linear
  warmup: 0.1
  batch_size: 16
  epochs: 1
  dfr: true
