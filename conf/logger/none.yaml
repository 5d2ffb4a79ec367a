# No logger. metrics.json and the report still have every number.
