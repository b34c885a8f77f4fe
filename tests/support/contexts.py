"""For the tests that call a runner with no engine around it."""

from dataclasses import fields

from wf_defs.steps.base import StepContext
from wf_resources.journal.journal import FORMAT


def step_context(services, **given):
    """That of a step which stands alone. What a test does not give, and has no plain value, is None."""
    plain = {"run_id": "r1", "pipeline": "main", "key": "s", "files": services.project / "kept", "run_format": FORMAT}
    plain |= {"preview": False, "trial": False, "paths_are_trusted": True, "earlier": (), "decimal_inputs": ()}
    plain |= {"follows": tuple, "collect": list, "varies": bool, "corrections": tuple, "services": services}
    return StepContext(**dict.fromkeys(each.name for each in fields(StepContext)) | plain | given)
