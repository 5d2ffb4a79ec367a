# @package _global_
defaults:
  - override /recipe: residual

model:
  network: se_resnet20
  symmetric: true
