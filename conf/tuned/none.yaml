# No figures of a combination's own.
