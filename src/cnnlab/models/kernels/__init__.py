"""Steps of a network for a CPU, compiled by Numba. `models.fused` decides when to use them.

`reference` says in NumPy what each one computes.
"""
