"""What belongs to a step's items: their tasks, the attempts at those, and their outcomes."""
