"""What every plan needs, whatever its route. The bounds and the proofs of infeasibility both rest on it."""
