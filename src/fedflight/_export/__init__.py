"""Mission, map and schedule files, made from a timeline alone."""
