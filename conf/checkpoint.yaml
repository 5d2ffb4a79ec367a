# For evaluate, predict and export. The model and its preprocessing come from the checkpoint.
defaults:
  - train
  - _self_

checkpoint: null
tta: null  # As the checkpoint was trained.
input: null
output: null
overwrite: false
min_confidence: 0
