"""How a command is started and confined: the files that it may use, its variables, and its network."""
