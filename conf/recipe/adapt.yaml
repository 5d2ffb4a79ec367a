# @package _global_
# The default with finetune= on MNIST-C, which has images enough to relearn at the full rate.
defaults:
  - muon
  - _self_

epochs: 8
