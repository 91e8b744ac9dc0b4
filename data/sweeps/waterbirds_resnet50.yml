version: 1
description: >
  Table 1 and figure 11 of the feature-learning paper for ERM on Waterbirds: its weights and recipe, with DFR after
  every epoch. Reduced to one seed and 10 of its 100 epochs, since it finds DFR level after 5.
settings: {dataset: waterbirds, preset: feature_learning_waterbirds, epochs: 10, dfr_every: 1}
