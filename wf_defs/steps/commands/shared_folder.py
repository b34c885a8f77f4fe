"""Proves that a run's machines share `.wf/runs`, where it holds what they must all see.

A checkout lies there, and so does the note that an agent could write in a workspace, which confines later commands.
`leg` names the present leg, since each may be led from another machine.
"""

from collections.abc import Sequence

from wf_defs.spec.steps import CheckoutStep, PromptStep, RunStep, Step
from wf_defs.steps.base import Services
from wf_resources.errors import UsageError
from wf_resources.storage.state import FOLDER, state_folder


def mark_folder(services: Services, steps: Sequence[Step], run_id: str, leg: str) -> None:
    """On the machine that leads the run."""
    if _reason_to_share(services, steps):
        (state_folder(services.project, "runs", run_id, "legs") / leg).touch()


def check_folder(services: Services, steps: Sequence[Step], run_id: str, leg: str) -> None:
    """On a worker, before any step."""
    runs = services.project / FOLDER / "runs"
    if (reason := _reason_to_share(services, steps)) and not (runs / run_id / "legs" / leg).exists():
        raise UsageError(
            f"{reason}, and its {runs} is not the folder of the machine that leads the run. "
            "Mount one folder there on all machines, then resume."
        )


def _reason_to_share(services: Services, steps: Sequence[Step]) -> str | None:
    has_agent = any(isinstance(step, PromptStep) and services.is_agent(step.agent) for step in steps)
    for step in steps:
        if isinstance(step, CheckoutStep):
            return f'all machines must see the checkout of step "{step.id}"'
        if (
            has_agent
            and isinstance(step, RunStep)
            and step.is_confined is None
            and step.workspace not in ("run", "item")
        ):
            return f'all machines must know whether an agent was in the workspace of step "{step.id}"'
    return None
