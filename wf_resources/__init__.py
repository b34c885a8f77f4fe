"""The outside world: providers, workspaces, sources, stores, secrets, the journal and artifacts."""
