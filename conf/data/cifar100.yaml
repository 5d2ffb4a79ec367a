# @package _global_
data:
  _target_: cnnlab.data.cifar.Cifar100
usual: {epochs: 20, batch_size: 128}
