"""Where commands run: the guard that grants folders, the sandbox that holds them to it, and their processes."""
