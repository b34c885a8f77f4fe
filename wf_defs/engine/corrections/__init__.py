"""People's answers in place of the model's: which hold, and what a score sees without them."""
