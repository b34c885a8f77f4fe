"""The tags that wf puts on Dagster's runs and ops, and the names that Dagster knows a project by."""

RUN = "wf/run"
STATUS = "wf/status"
PARTIAL = "wf/partial"
"""A preview, a trial with a limit, or a selection of steps."""
LAUNCH = ".dagster/wf_launch"
"""Hidden. `PROJECT:DAGSTER_RUN_ID` on a run that wf itself created; the id tells it from an inherited tag."""
NODE = "wf/node"

LOCATION = "wf"
MODULE = "wf_defs.definitions"
