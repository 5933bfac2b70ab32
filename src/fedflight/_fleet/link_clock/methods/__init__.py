"""Each module here is one method: `solve(scenario, search)` returns decisions."""
