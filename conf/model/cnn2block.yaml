# @package _global_
model:
  network: cnn2block
  dropout: 0.125  # Twice this before the head. The tutorial has 0.25.
