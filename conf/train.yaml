# Later entries win. A data set picks its model and augmentation, and a model picks its recipe.
defaults:
  - _self_
  - trainer: default
  - augment: basic
  - recipe: muon
  - model: cnn3block
  - data: digits
  - experiment: null
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

epochs: ${usual.epochs}
batch_size: ${usual.batch_size}
lr: 0.001
seed: 0
run_dir: null
data_dir: null

finetune: null
freeze: null
thaw_epoch: null
keep_classes: auto
resume: null
config: null
trust: []

ema: 0
tta: false
compile: auto
report: true
robustness: false

# What suits the data set, unless the recipe or the user says otherwise.
usual:
  epochs: 15
  batch_size: 128

data:
  path: null
  mirrors: []
  val_fraction: 0.1
  val_from: random
  split_seed: 0

model:
  _target_: cnnlab.models.classifier.Classifier
  symmetric: false
  keras: false

recipe:
  optimizer: adam
  weight_decay: 0
  momentum: 0.9
  eps: 1.0e-8
  adam_ratio: 0.25
  renormalize: false
  layer_decay: 1
  schedule: constant
  warmup: 0
  step_epochs: 10
  step_factor: 0.1
  label_smoothing: 0
  keep: accuracy
  patience: null

augment:
  crop: 0
  shift: 0
  flip: false
  rotation: 0
  jitter: 0
  cutout: 0
  standardize: false
  noise: 0
  mixup: 0
  cutmix: 0
  start_scale: 1
  verify: true

# A run writes its own folder, so Hydra writes nothing but a sweep's multirun.yaml.
hydra:
  output_subdir: null
  sweep:
    dir: ${run_dir}
    subdir: .
