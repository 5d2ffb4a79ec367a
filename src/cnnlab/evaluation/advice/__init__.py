"""What to do next, from a run's settings and held-out answers, and never from its test set."""
