"""Training and scoring: the run folder, checkpoints, devices."""
