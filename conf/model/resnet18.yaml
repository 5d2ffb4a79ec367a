defaults:
  - override /recipe: residual

network: resnet18
symmetric: true
