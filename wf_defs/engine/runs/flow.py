"""One pass through a plan: the run's own, or that of one item of a block. The rules are the same for both."""

import asyncio
import contextlib
import time
from collections.abc import Callable, Iterator
from typing import ParamSpec, Protocol, TypeVar

from wf_defs.engine.calls.budget import Budget
from wf_defs.engine.plans.plan import Node
from wf_defs.engine.runs.run import Run
from wf_defs.engine.runs.step_records import StepRecords
from wf_defs.engine.steps.endings import StepFailed, Stop
from wf_defs.spec.steps import CallStep
from wf_defs.steps.base import Scope
from wf_resources.errors import StepError
from wf_resources.journal.records import Position, StepRecord

P = ParamSpec("P")
T = TypeVar("T")


class OuterNames(Protocol):
    """Those of the block around an item."""

    @property
    def scope(self) -> Scope: ...

    @property
    def simulated(self) -> bool: ...

    def writes_to(self, store: str) -> str: ...


class Flow:
    """As it stands, the run's own. All its state is in the run, so any number may be made."""

    position = Position()
    depth = 0
    """How many items it lies in."""
    folder: str | None = None
    """The name of the item's own workspace."""
    around: tuple[OuterNames, Scope] | None = None
    """What the block's own step sees, and what it sees for this item."""
    stop: Stop | None = None

    def __init__(self, run: Run) -> None:
        self.run, self.plan, self.budgets = run, run.plan, run.budgets
        self.steps: StepRecords = run.steps

    @property
    def failed(self) -> bool:
        """Whether it can no longer succeed."""
        return self.run.out_of_time or bool(self.failures())

    async def aside(self, work: Callable[P, T], *args: P.args, **options: P.kwargs) -> T:
        """For work that grows with a step's items. Other steps' calls go on meanwhile."""
        return await asyncio.to_thread(work, *args, **options)

    def turn_at(self, node: Node, width: int) -> contextlib.AbstractAsyncContextManager[object]:
        """A step's items are done inside this."""
        return contextlib.nullcontext()

    def has_item(self, place: str) -> bool:
        """Whether the blocks around it still have an item at this place."""
        return not place

    def budget(self, node: Node) -> Budget:
        return self.budgets.of(node.key)

    def failures(self) -> list[Node]:
        """The nodes that failed in this leg, and are not forgiven."""
        nodes = self.plan.nodes.values()
        return [node for node in nodes if self.steps.status(node) == "failed" and not self.forgives(node)]

    def goes_on_after(self, node: Node) -> bool:
        """Whether the steps beside this node still start if it fails."""
        may_pass = node.role != "until" and not self.steps.record(node).stops_run
        return may_pass and (self.run.options.continue_on_error or node.step.continue_on_error)

    def forgives(self, node: Node) -> bool:
        """Whether the flow can succeed although this node fails."""
        around = () if self.steps.record(node).stops_run else node.enclosing()
        return self.goes_on_after(node) or any(self.goes_on_after(block.end) for block in around)

    def start(self, node: Node) -> list[StepRecord]:
        """Gives the records that have changed. A block's end counts as running from the block's start."""
        if node.role == "end" and self.steps.status(node) == "running":
            return []
        nodes = [node, node.block.end] if node.role == "start" and node.block else [node]
        records = [self.steps.reach(started, "running") for started in nodes]
        for record in records:
            record.started, record.duration_s = time.time(), 0
        return records

    def goes_another_round(self, node: Node) -> bool:
        return node.role == "until" and self.steps.status(node) == "succeeded" and not self.steps.output(node)

    def time_limit(self, node: Node) -> tuple[float, str] | None:
        """When the node must stop, and whose timeout that is."""
        if not (timeouts := list(self._timeouts(node))):
            return None
        # A step that tidies up after a timeout gets that much time again.
        tidies = [other for other in (node, *(block.start for block in node.enclosing())) if other.step.always]
        began = min((self.steps.record(other).started or 0 for other in tidies), default=0)
        return min(
            (began + timeout if began >= deadline else deadline, f"{whose} timed out after {timeout:g} s.")
            for deadline, timeout, whose in timeouts
        )

    def reason_to_stop(self, limit: tuple[float, str] | None) -> StepError | None:
        if self.run.canceled.is_set():
            return StepError("Canceled.")
        return StepFailed(limit[1]) if limit and time.time() >= limit[0] else None

    def kept_record(self, node: Node) -> StepRecord:
        """The record that outlasts the leg: it holds a gate's question and answer, and the stores as they were read."""
        return self.steps.record(node)

    def _timeouts(self, node: Node) -> Iterator[tuple[float, float, str]]:
        if not self.depth and self.run.deadline and self.plan.pipeline.timeout:
            yield self.run.deadline, self.plan.pipeline.timeout, "The run"
        for block in node.enclosing():
            step = block.start.step
            called = block.sections[0].pipeline.timeout if isinstance(step, CallStep) else None
            for timeout in filter(None, (step.timeout, called)):
                yield (self.steps.record(block.start).started or 0) + timeout, timeout, f'Step "{block.end.name}"'
