defaults:
  - default

accelerator: cpu
