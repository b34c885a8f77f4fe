"""Hands a leg's ops to workers."""

import contextlib
import time
from functools import cached_property

from wf_defs.engine.items.file_marks import watch_what_was_read
from wf_defs.engine.plans.plan import Node
from wf_defs.engine.runs.flow import Flow
from wf_defs.engine.runs.run import Run
from wf_defs.engine.steps.progress import Progress
from wf_defs.execution.cluster.handovers import Handover, Order, Report, Signal, celery_app
from wf_defs.execution.cluster.member import share_limits, version
from wf_defs.execution.tags import dagster_run_of
from wf_defs.spec.steps import PromptStep
from wf_defs.steps.commands.shared_folder import mark_folder
from wf_resources.errors import StepError
from wf_resources.storage.broker import Broker

_NO_WORKER_S = 30
_WORTH_TELLING_S = 2
_MOST_DEATHS = 3
_LOCAL_KINDS = ("read", "write")
"""Their files are where the run was started."""


class Coordinator:
    def __init__(self, run: Run, broker: Broker) -> None:
        self._run, self._broker, self._app = run, broker, celery_app(broker)
        self._flow = Flow(run)
        share_limits(run, broker)

    def takes(self, node: Node) -> bool:
        return not node.steers and all(each.step.kind not in _LOCAL_KINDS for each in node.with_inner())

    def execute(self, node: Node, op: str | None, *, again: bool = False) -> list[str]:
        """Has a worker do the node, and returns the events of its report. Raises if no worker can."""
        run = self._run
        order = Order(
            run.id,
            dagster_run_of(run.record.dagster_run_id),
            run.record.pipeline,
            self._version,
            node.key,
            op,
            again=again,
        )
        mark_folder(run.services, [each.step for each in run.plan.every_node()], run.id, order.dagster_run)
        lost: list[str] = []
        while len(lost) < _MOST_DEATHS:
            handover = Handover(self._broker, self._app, order)
            with run.own_changes.acting(None) if _may_act(run, node) else contextlib.nullcontext():
                report = self._follow(handover, node)
            run.steps.reload(node)
            watch_what_was_read(run, node)
            if report and report.error:
                raise StepError(report.error)
            if report:
                return report.events
            if reason := self._flow.reason_to_stop(self._flow.time_limit(node)):
                raise reason
            if handover.worker is None:
                raise StepError(
                    f"No worker came in {_NO_WORKER_S} s. Start one with `wf worker`, in a copy of this project "
                    "that has the same `storage`, then resume."
                )
            if not run.storage.journal.locks.is_held(run.id):
                raise StepError("The run lost its connection to the database, so its workers stopped. Resume it.")
            lost.append(handover.worker)
        raise StepError(
            f"It lost {len(lost)} workers in a row ({', '.join(lost)}), so it may be what ends them, for instance by "
            "the memory it takes. Look at their logs, then resume; every answer is kept."
        )

    def close(self) -> None:
        self._app.close()

    @cached_property
    def _version(self) -> str:
        return version(self._run)

    def _follow(self, handover: Handover, node: Node) -> Report | None:
        run = self._run
        progress = run.progress[node.key] = Progress(run.services.secrets.mask_text)
        began = seen_a_worker = time.monotonic()
        counted = None

        def signal() -> Signal:
            return "cancel" if run.canceled.is_set() else "go"

        def heard(report: Report) -> None:
            nonlocal counted
            if report.progress:
                progress.absorb(report.progress, counted)
                counted = report.progress

        def still_waits() -> bool:
            nonlocal seen_a_worker
            if self._broker.workers():
                seen_a_worker = time.monotonic()
                if seen_a_worker - began > _WORTH_TELLING_S:
                    progress.waiting("a worker to be free", 0)
            else:
                progress.waiting("a worker; none is running (`wf worker` starts one)", 0)
            return time.monotonic() - seen_a_worker < _NO_WORKER_S and not self._flow.reason_to_stop(
                self._flow.time_limit(node)
            )

        return handover.follow(signal, heard, still_waits)


def _may_act(run: Run, node: Node) -> bool:
    step = node.step
    return not isinstance(step, PromptStep) or bool(step.tools) or run.services.is_agent(step.agent)
