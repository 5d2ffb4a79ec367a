"""Predictions to numbers. Draws nothing."""
