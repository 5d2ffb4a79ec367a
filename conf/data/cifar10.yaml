# @package _global_
data:
  _target_: cnnlab.data.cifar.Cifar10
usual: {epochs: 13, batch_size: 128}
