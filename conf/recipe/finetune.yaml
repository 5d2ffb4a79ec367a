# @package _global_
# The default with finetune=, for a network that was trained from scratch.
epochs: 8
lr: 0.001
recipe:
  optimizer: adamw
  weight_decay: 0.01
  fixed_statistics: true  # For a sweep over sources, some of which have a pretrained backbone.
  schedule: cosine
  warmup: 0.1
  label_smoothing: 0.05
