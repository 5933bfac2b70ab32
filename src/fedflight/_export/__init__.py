"""Mission, map and schedule files: writing them from a plan, and flying a mission file from anywhere."""
