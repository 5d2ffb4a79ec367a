# A logger's save_dir is the run folder, unless it names another.
tensorboard:
  _target_: lightning.pytorch.loggers.TensorBoardLogger
  name: ""
  version: ""
  default_hp_metric: false
  filename_suffix: .cnnlab
