# Later entries win. A data set picks its model and augmentation, and a model picks its recipe.
# `cnnlab/settings` holds every key's default, as declared in src/cnnlab/config. To see them all:
#   cnnlab train --cfg job
defaults:
  - cnnlab/settings
  - _self_
  - trainer: default
  - logger: tensorboard
  - callbacks: none
  - loss: cross_entropy
  - augment: basic
  - recipe: muon
  - optimizer: null
  - scheduler: null
  - model: cnn3block
  - data: digits
  - optional tuned: ${data}_${model}_${recipe}  # Figures for just this combination.
  - experiment: null
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

# A data set's file says under `usual` what suits it, which a recipe's own figures outrank.
epochs: ${usual.epochs}
batch_size: ${usual.batch_size}

# A run writes its own folder, so Hydra writes nothing but a sweep's multirun.yaml.
hydra:
  output_subdir: null
  sweep:
    dir: ${run_dir}
    subdir: .
