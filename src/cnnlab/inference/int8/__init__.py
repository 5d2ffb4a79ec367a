"""Turning an exported graph into one that computes with bytes."""
