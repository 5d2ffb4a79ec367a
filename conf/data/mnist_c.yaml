# @package _global_
defaults:
  - override /model: mnist_cnn
  - override /augment: digits

data:
  _target_: cnnlab.data.mnist_c.MnistC
  corruptions: null  # All folders, or a list such as [fog, rotate].
  sequential: false  # Folder after folder, with `epochs` for each.
usual: {epochs: 5, batch_size: 128}
