"""The latency paper's problem: a round lasts as long as its slowest link, and flight is free."""
