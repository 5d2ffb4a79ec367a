"""The typed settings, and composing them with Hydra. Imports no torch."""
