"""One module a command. The only place that sees Hydra."""
