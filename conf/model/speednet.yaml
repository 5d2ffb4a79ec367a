# @package _global_
defaults:
  - override /recipe: speednet

model:
  network: speednet
  width: 32  # Of the first of three groups that double, or a list with one for each group.
  depth: 2  # Convolutions in a group.
