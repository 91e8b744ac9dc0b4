version: 1
description: >
  Reduced: DistilBERT for two epochs on the 9,815 matched development pairs of MultiNLI, which are split
  60/20/20 by premise. The paper trains BERT on 35 times as many pairs.
  Give the file with --set data_path=FILE; it needs the fields premise, hypothesis and label. Nothing was tuned.
settings:
  dataset: text_table
  text_column: premise
  text_pair_column: hypothesis
  label_column: label
  attribute_column: negation
  split_by: premise
  encoder: distilbert/distilbert-base-uncased
  max_tokens: 64
  lr: 0.00005
  schedule: linear
  warmup: 0.1
  batch_size: 32
  epochs: 2
  validate_every: 0
  dfr: true
