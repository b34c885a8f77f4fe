"""Finds patterns in every string of a value, and says where each is."""

from wf_resources.matching.findings import FINDINGS_SCHEMA, scan
from wf_resources.matching.rules import problems

__all__ = ["FINDINGS_SCHEMA", "problems", "scan"]
