"""What follows from a pipeline's file alone: its nodes, their order, and where their data comes from."""
