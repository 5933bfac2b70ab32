"""A grid of scenario values, methods and seeds: its file, its runs and its results."""
