version: 1
description: >
  Six frozen encoders on Waterbirds at 224 px, cheapest first, each with a plain linear probe and with DFR. The
  feature-learning paper's study of base models fine-tunes them. Seeds change only DFR's draws. The second part
  keeps the leading principal components, which gives poorer features on which to test what m₁ predicts.
  DINOv2 and ViT need the text extra.
settings:
  dataset: waterbirds
  frozen: true
  method: linear_probe
  C: 0.01
  dfr: true
parts:
  - runs: &encoders
      - {encoder: resnet18.tv_in1k}
      - {encoder: resnet50.tv_in1k}
      - {encoder: densenet121.tv_in1k}
      - {encoder: convnext_tiny.fb_in22k}
      - {encoder: facebook/dinov2-small}
      - {encoder: google/vit-base-patch16-224}
    grid:
      seed: [0, 1, 2]
  - runs: *encoders
    grid:
      components: [2, 8, 32, 128]
