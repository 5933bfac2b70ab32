"""What a plan of any kind is to the code above the kinds: an outcome, a timeline and an explanation."""
