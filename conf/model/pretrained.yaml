# @package _global_
defaults:
  - /cnnlab/pretrained
  - override /recipe: probe

model:
  network: pretrained
recipe:
  fixed_statistics: true
