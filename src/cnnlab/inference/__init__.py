"""Putting checkpoints to work. Imports no Lightning."""
