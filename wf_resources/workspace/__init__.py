"""Where commands run: the guard that grants folders, the sandbox, their processes, and checkouts."""
