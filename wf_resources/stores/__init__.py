"""Records that outlive a run: validated, written in transactions, and searchable."""

from wf_resources.stores.changes import Change, Definition, InvalidRecord, Selection
from wf_resources.stores.stores import Receipt, Stores

__all__ = ["Change", "Definition", "InvalidRecord", "Receipt", "Selection", "Stores"]
