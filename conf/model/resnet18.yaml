# @package _global_
defaults:
  - override /recipe: residual

model:
  network: resnet18
  symmetric: true
