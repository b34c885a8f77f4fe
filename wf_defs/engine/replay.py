"""Holds a step's work against what its record remembers of the run's earlier legs."""

from typing import Any

from wf_defs.engine.items import Items
from wf_defs.engine.plan import Node
from wf_defs.engine.run import Run
from wf_defs.steps.base import Scope, StepRunner
from wf_resources.journal.records import ArtifactRef
from wf_resources.values import digest_large


class Replay:
    def __init__(self, run: Run, node: Node, runner: StepRunner[Any], items: Items) -> None:
        """The items must be prepared."""
        self._run, self._record, self._runner, self._items = run, run.ledger.record(node), runner, items
        step, self._is_single = runner.step, items.values is None
        self._tasks = digest_large(items.questions)
        rules = [self._is_single, step.parse, step.json_schema, step.expect, step.merge, step.save_to]
        merged_over = items.values if step.merge else None
        self.fingerprint = self._tasks + digest_large({"rules": rules, "items": merged_over})
        """Names the tasks, and then all else that decides the step's output."""

    def artifact(self, scope: Scope) -> ArtifactRef | None:
        """The output that this same work has had."""
        ref = self._record.artifact
        if not ref or not self._run.storage.artifacts.exists(ref):
            return None
        return ref if self._record.fingerprint == self.fingerprint or self._has_vanished(scope) else None

    @property
    def failure(self) -> str | None:
        """The error of this same work, if that is to stand."""
        fingerprint, error = self._record.failure or (None, None)
        return error if fingerprint == self.fingerprint else None

    @property
    def is_overtaken(self) -> bool:
        """Whether the step last did another task, which may have undone what an older attempt at this one did."""
        last = self._record.fingerprint
        return self._is_single and not self._runner.shares_answers and not (last or self._tasks).startswith(self._tasks)

    def _has_vanished(self, scope: Scope) -> bool:
        if not self._is_single or self._items.failures:
            return False
        attempts = self._run.storage.journal.attempts.read(self._run.id, self._record.key)
        invocations = [attempt["invocation"] for attempt in attempts if not attempt["error"]]
        return bool(invocations) and self._runner.has_vanished(self._runner.prepare(scope), invocations[-1])
