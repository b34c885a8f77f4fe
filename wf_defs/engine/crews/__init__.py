"""The ways to do a step's open items other than by a call for each."""
