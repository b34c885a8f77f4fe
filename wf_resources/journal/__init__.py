"""The journal: wf's record of runs, steps, attempts and events."""

from wf_resources.journal.journal import Journal

__all__ = ["Journal"]
