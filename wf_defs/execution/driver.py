"""Drives a leg: asks the leg what is due, runs each such op on a thread, and passes Dagster's events on."""

import queue
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import dagster as dg

from wf_defs.engine.plans.plan import Node
from wf_defs.engine.runs.leg import Leg
from wf_defs.engine.steps.gates import Action
from wf_resources.errors import cause_of

_POLL_S = 0.05
_STOPPING_S = 1.3


class Ops(ABC):
    """Dagster's side of a run."""

    def includes(self, node: Node) -> bool:
        """Whether the node's op is among those that this Dagster run is to execute."""
        return False

    @abstractmethod
    def prepare(self, node: Node) -> Callable[[], Iterable[dg.DagsterEvent]]:
        """Called on the main thread. What it returns does the node on any thread, in its op if that is included."""

    def skipped(self, node: Node) -> dg.DagsterEvent:
        """Asked only about a node that is included."""
        raise NotImplementedError

    @abstractmethod
    def interrupted(self) -> bool: ...


@dataclass
class _Ended:
    node: Node
    action: Action
    crash: str | None


class Driver:
    def __init__(self, leg: Leg, ops: Ops, selection: set[Node] | None) -> None:
        """With a `selection`, only those nodes are done."""
        self._leg, self._run, self._ops, self._selection = leg, leg.run, ops, selection
        self._messages: queue.SimpleQueue[dg.DagsterEvent | _Ended] = queue.SimpleQueue()
        self._running = 0

    def events(self) -> Iterator[dg.DagsterEvent]:
        give_up = None
        while True:
            if give_up is None and self._ops.interrupted():
                self._leg.cancel()
                give_up = time.monotonic() + _STOPPING_S
            yield from self._start_due()
            if not self._running or (give_up and time.monotonic() > give_up):
                return
            try:
                message = self._messages.get(timeout=_POLL_S)
            except queue.Empty:
                continue
            if isinstance(message, _Ended):
                self._running -= 1
                self._leg.settle(message.node, message.action, message.crash)
                if message.action == "skip" and self._ops.includes(message.node):
                    yield self._ops.skipped(message.node)
            else:
                yield message

    def _start_due(self) -> Iterator[dg.DagsterEvent]:
        for node, action in self._leg.due():
            if action == "skip":
                if self._ops.includes(node):
                    yield self._ops.skipped(node)
            elif self._selection is not None and node not in self._selection:
                self._leg.leave_out(node)
            else:
                execute = self._ops.prepare(node)
                self._running += 1
                threading.Thread(target=self._work, args=(node, execute), name=node.key, daemon=True).start()

    def _work(self, node: Node, execute: Callable[[], Iterable[dg.DagsterEvent]]) -> None:
        ended = _Ended(node, "run", None)
        try:
            ended.action = self._leg.screen(node)
            if ended.action == "run":
                self._leg.start(node)
                for event in execute():
                    if event.is_step_failure:
                        ended.crash = _cause(event)
                    # Dagster has logged the failure already. Passing it on would fail the whole run.
                    if not (event.is_step_failure and self._leg.flow.forgives(node)):
                        self._messages.put(event)
        except Exception as error:
            ended.crash = cause_of(error)
            self._run.steps.reach(node, "running")
        finally:
            self._messages.put(ended)


def _cause(failure: dg.DagsterEvent) -> str | None:
    data = failure.step_failure_data
    if data.user_failure_data:
        return data.user_failure_data.description
    error = data.error
    while error and error.cause:
        error = error.cause
    return error.message.strip() if error else None
