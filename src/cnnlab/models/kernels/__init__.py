"""Training steps for a CPU, compiled by Numba. `models.layers` decides when to use them."""
