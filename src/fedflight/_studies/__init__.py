"""Work made of many runs: sweeps, the papers' figures and mission design, and the runner that they share."""
