"""Training steps for a CPU, compiled by Numba. `models.fused` decides when to use them."""
