"""SQL databases and MongoDB."""
