defaults:
  - override /recipe: residual

network: resnet20
symmetric: true
