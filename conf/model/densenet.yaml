defaults:
  - override /recipe: residual

network: densenet
symmetric: true
