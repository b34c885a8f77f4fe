"""`write: {sql: URL}`. Start at `sql.py`."""
