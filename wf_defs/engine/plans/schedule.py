"""Decides which nodes run, and when. It runs nothing itself."""

from collections.abc import Callable, Iterator
from typing import Literal

from wf_defs.engine.plans.plan import Block, Node, Plan, Section
from wf_resources.journal.records import StepStatus

Verdict = Literal["run", "skipped", "not_run", "unused"]
"""`unused`: the node lies in a round that never began."""


class Schedule:
    def __init__(self, plan: Plan, goes_on_after: Callable[[Node], bool]) -> None:
        self._goes_on = goes_on_after
        self._pending = dict.fromkeys(plan.nodes.values())
        self._statuses: dict[Node, StepStatus] = {}
        self._halted: set[Block | None] = set()
        """The blocks in which no new step starts. None stands for the whole run."""
        self._rounds_begun: set[Section] = set()
        self._canceled = False

    @property
    def failed(self) -> bool:
        return None in self._halted

    @property
    def waiting(self) -> list[Node]:
        return [node for node, status in self._statuses.items() if status == "waiting"]

    def halt(self) -> None:
        """No new step starts, but for those marked `always`."""
        self._halted.add(None)

    def cancel(self) -> None:
        self._canceled = True

    def settle(self, node: Node, status: StepStatus, *, another_round: bool = False) -> None:
        self._statuses[node] = status
        self._pending.pop(node, None)
        if node.block and status == "succeeded" and (node.role == "start" or another_round):
            done = node.section.round if node.role == "until" and node.section.round else 0
            self._rounds_begun.update(node.block.sections[done : done + 1])
        if status == "failed" and not self._goes_on(node):
            for block in node.enclosing():
                self._halted.add(block)
                if self._goes_on(block.end):
                    return
            self.halt()

    def due(self) -> Iterator[tuple[Node, Verdict]]:
        """Each node whose turn has come, once. The caller settles those that it is told to run."""
        progressed = True
        while progressed:
            progressed = False
            for node in self.waiting:
                if self._is_halted(node):
                    self._statuses[node] = "not_run"
                    yield node, "not_run"
            for node in list(self._pending):
                if all(self._statuses.get(other, "waiting") != "waiting" for other in node.waits_for):
                    del self._pending[node]
                    verdict = self._judge(node)
                    if verdict != "run":
                        self._statuses[node] = "not_run" if verdict == "not_run" else "skipped"
                        progressed = True
                    yield node, verdict

    def _judge(self, node: Node) -> Verdict:
        section = node.section
        if section.block and section not in self._rounds_begun:
            if section.last:
                return "unused"
            return self._as_its_start(section.block)
        if node.role == "end" and node.block:
            began = self._statuses[node.block.start] in ("succeeded", "failed")
            return "run" if began else self._as_its_start(node.block)
        return "not_run" if self._is_halted(node) else "run"

    def _as_its_start(self, block: Block) -> Verdict:
        outer = block.start.section
        while outer.block and outer not in self._rounds_begun:
            if outer.last:
                return "unused"
            outer = outer.block.start.section
        return "skipped" if self._statuses[block.start] == "skipped" else "not_run"

    def _is_halted(self, node: Node) -> bool:
        if self._canceled:
            return True
        if node.step.always and node.role != "until":
            return False
        for block in node.enclosing():
            if block in self._halted:
                return True
            if block.end.step.always:
                return False
        return self.failed
