"""Whatever writes a user's files goes through `Outputs`, which decides what may be replaced."""
