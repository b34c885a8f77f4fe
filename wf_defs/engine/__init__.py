"""What all kinds of step share: order, items, attempts, reuse, events and the result."""
