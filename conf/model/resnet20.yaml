# @package _global_
defaults:
  - override /recipe: residual

model:
  network: resnet20
  symmetric: true
