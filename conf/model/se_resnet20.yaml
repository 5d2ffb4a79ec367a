defaults:
  - override /recipe: residual

network: se_resnet20
symmetric: true
