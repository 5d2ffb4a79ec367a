# One CUDA device, or else the CPU.
