"""What belongs to a step: its scope, its body, and the kinds that steer or hold other steps."""
