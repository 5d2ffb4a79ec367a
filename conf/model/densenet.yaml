# @package _global_
defaults:
  - override /recipe: residual

model:
  network: densenet
  symmetric: true
