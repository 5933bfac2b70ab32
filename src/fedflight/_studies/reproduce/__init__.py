"""Reruns a paper: its figures, their data, and a verdict on each of its claims."""
