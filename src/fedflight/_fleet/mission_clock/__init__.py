"""What a real fleet takes: one clock and one battery, from leaving home to the last return."""
