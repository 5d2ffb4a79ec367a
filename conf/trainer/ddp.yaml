devices: auto  # Every GPU. On a CPU, give the number of processes.
