# @package _global_
defaults:
  - override /model: pretrained

data:
  _target_: cnnlab.data.photos.module.Photos
  labels: null
  label_column: null
  pattern: null
  encoding: utf-8
  corrections: null
  group: auto
  size: null  # A side or [height, width]. The backbone's own, or 64 for a network trained from scratch.
  fit: null  # squash or pad. The checkpoint's, or else squash.
  intensity_range: null  # [low, high] for pictures of more than 8 bits. Fitted, unless given.
  test_fraction: 0.2
  twins: similar
usual: {epochs: 25, batch_size: 32}
