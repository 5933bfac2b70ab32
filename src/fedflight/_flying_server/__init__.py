"""One UAV aggregates for ground devices, at the least total energy."""
