"""Learning along a timeline, and its convergence bounds. Importing this package does not import torch."""
