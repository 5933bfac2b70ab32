"""What every kind goes through: loading, solving, checking and simulating."""
