"""What belongs to a run: its legs, its state and its result."""
