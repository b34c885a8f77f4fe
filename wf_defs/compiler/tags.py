"""The tags that wf puts on Dagster's runs and ops, and the names that Dagster knows a project by."""

RUN = "wf/run"
STATUS = "wf/status"
PARTIAL = "wf/partial"
"""A preview, a trial with a limit, or a selection of steps."""
PROJECT = ".dagster/wf_project"
"""Hidden. Tells a project's runs from those of others that share the instance."""
NODE = "wf/node"

LOCATION = "wf"
MODULE = "wf_defs.definitions"
