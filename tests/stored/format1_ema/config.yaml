epochs: 1
batch_size: 64
lr: 0.06
seed: 0
run_dir: /tmp/format1_ema
data_dir: null
finetune: null
freeze: null
thaw_epoch: null
trust: []
ema: 0.9
tta: false
compile: auto
report: false
robustness: false
data:
  path: null
  mirrors: []
  val_fraction: 0.1
  val_from: random
  split_seed: 0
  _target_: cnnlab.data.digits.Digits
model:
  _target_: cnnlab.models.classifier.Classifier
  symmetric: false
  keras: false
  network: speednet
  width: 4
  depth: 2
recipe:
  optimizer: muon
  weight_decay: 0
  momentum: 0.6
  eps: 1.0e-08
  adam_ratio: 0.25
  renormalize: true
  layer_decay: 1
  schedule: linear
  warmup: 0
  step_epochs: 10
  step_factor: 0.1
  label_smoothing: 0.2
  keep: accuracy
  patience: null
augment:
  crop: 0
  shift: 0.05
  flip: false
  rotation: 10
  jitter: 0
  cutout: 0
  standardize: false
  noise: 0
  mixup: 0
  cutmix: 0
  start_scale: 1
trainer:
  accelerator: auto
  devices: 1
  precision: 32
choices:
  data: digits
  model: speednet
  recipe: speednet
  augment: digits
  trainer: default
  experiment: null
