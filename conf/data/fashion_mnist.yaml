# @package _global_
data:
  _target_: cnnlab.data.mnist.FashionMnist
usual: {epochs: 8, batch_size: 128}
