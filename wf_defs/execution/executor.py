"""wf's executor, and the launch of a job in this process. Every use of Dagster's private API is in this module.

Dagster's own executors run one op at a time or pay seconds for a process each, and after a failure they go on
starting other ops. This one runs ready ops on threads, and leaves to the leg which those are.
"""

import contextlib
import logging
import sqlite3
import sys
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import dagster as dg
from dagster._core.code_pointer import ModuleCodePointer
from dagster._core.definitions.job_base import InMemoryJob
from dagster._core.errors import DagsterUserCodeProcessError
from dagster._core.events import EngineEventData
from dagster._core.execution.api import ExecuteRunWithPlanIterable, execute_run
from dagster._core.execution.context.system import PlanExecutionContext, PlanOrchestrationContext
from dagster._core.execution.context_creation_job import PlanExecutionContextManager
from dagster._core.execution.plan.execute_plan import dagster_event_sequence_for_step
from dagster._core.execution.plan.objects import StepFailureData
from dagster._core.execution.plan.plan import ExecutionPlan
from dagster._core.execution.retries import RetryMode
from dagster._core.origin import JobPythonOrigin, RepositoryPythonOrigin
from dagster._core.remote_origin import RegisteredCodeLocationOrigin, RemoteJobOrigin, RemoteRepositoryOrigin
from dagster._grpc.types import ExecuteStepArgs
from dagster._serdes import ConfigurableClassData, pack_value
from dagster._utils.interrupts import capture_interrupts, pop_captured_interrupt
from dagster_shared.error import SerializableErrorInfo

from wf_defs.engine.runs.flow import Flow
from wf_defs.engine.runs.plan import Node
from wf_defs.engine.runs.run import Run
from wf_defs.execution import tags
from wf_defs.execution.approval import questions
from wf_defs.execution.cluster import coordinating
from wf_defs.execution.driver import Driver
from wf_defs.execution.selection import named_nodes, select
from wf_defs.execution.session import SESSION, Session
from wf_resources.errors import UsageError, WfError, cause_of
from wf_resources.secrets.masked_output import masked_output

if TYPE_CHECKING:
    from wf_defs.execution.cluster.coordinator import Coordinator

_STATUS_POLL_S = 1.0
_ENDINGS = {
    "waiting": "Waiting for approval; nothing went wrong. Answer by the question's links, or with `wf approve {run}`.",
    "batch": "Waiting for a batch; nothing went wrong. The job's sensor goes on once it ends, or `wf resume {run}`.",
    "canceled": "Stopped on request. Re-execute from failure, or `wf resume {run}`, goes on from here.",
}
_OLD_RESUME = "\nTo start a new run, delete `resume` from the config. The Launchpad keeps it from the last launch."
_STOPPED = (dg.DagsterRunStatus.CANCELING, dg.DagsterRunStatus.CANCELED)


class _Stackless(DagsterUserCodeProcessError):
    """Dagster shows an error of this class as it is given, and adds no stack."""

    def __init__(self, message: str) -> None:
        info = SerializableErrorInfo(message, [], "Failure")
        super().__init__(message, user_code_process_error_infos=[info])  # type: ignore[no-untyped-call]


class PlainFailure(_Stackless, dg.Failure):
    """Fails an op, a run or the loading of a code location, with its message alone."""


class _PlainStop(_Stackless, dg.DagsterExecutionInterruptedError):
    """Ends a run as canceled."""


class _Ops:
    def __init__(self, context: PlanExecutionContext, plan: ExecutionPlan, session: Session) -> None:
        self._context, self._plan, self._session = context, plan, session
        self.coordinator: Coordinator | None = None
        self._steps = {(step.tags or {})[tags.NODE]: step for step in plan.get_steps_to_execute_in_topo_order()}
        self._polled = time.monotonic()

    def includes(self, node: Node) -> bool:
        return node.key in self._steps

    def prepare(self, node: Node) -> Callable[[], Iterable[dg.DagsterEvent]]:
        if not self.includes(node):
            return partial(self._do_without_op, node)
        if self.coordinator and self.coordinator.takes(node):
            return partial(_events_from_worker, self.coordinator, node, self._step_context(node))
        return partial(dagster_event_sequence_for_step, self._step_context(node))

    def skipped(self, node: Node) -> dg.DagsterEvent:
        return dg.DagsterEvent.step_skipped_event(self._step_context(node))

    def interrupted(self) -> bool:
        if pop_captured_interrupt():
            return True
        # The UI cannot signal a process that it did not start, but Terminate still changes the run's status.
        if time.monotonic() - self._polled < _STATUS_POLL_S:
            return False
        self._polled = time.monotonic()
        run = self._context.instance.get_run_by_id(self._context.run_id)
        return bool(run and run.status in _STOPPED)

    def _do_without_op(self, node: Node) -> tuple[()]:
        """As for a step that a selection needs, or one whose file has changed since the run that is re-executed."""
        session = self._session
        for event in session.do_without_op(session.run, node, logging.getLogger("wf"), session.io_manager):
            self._context.instance.report_runless_asset_event(event)
        return ()

    def find_asset(self, key: dg.AssetKey) -> dg.AssetsDefinition | None:
        try:
            repository = self._context.repository_def
        except Exception:  # The job was not loaded from definitions, and Dagster's class for that is not public.
            return None
        return repository.assets_defs_by_key.get(key)

    def _step_context(self, node: Node) -> Any:
        # Only ever on the main thread: making a context on a step's thread deadlocks.
        return self._context.for_step(self._steps[node.key], self._plan.known_state)


def _events_from_worker(coordinator: "Coordinator", node: Node, step_context: Any) -> list[dg.DagsterEvent]:
    """The worker logs all its events. Only those of a failure come back, since they decide how the run ends."""
    try:
        return [
            dg.deserialize_value(event, dg.DagsterEvent) for event in coordinator.execute(node, step_context.step.key)
        ]
    except WfError as error:
        failure = StepFailureData(SerializableErrorInfo(str(error), [], "Failure"), user_failure_data=None)
        return [dg.DagsterEvent.step_failure_event(step_context, failure)]


class _Executor(dg.Executor):
    @property
    def retries(self) -> RetryMode:
        return RetryMode.DISABLED

    def execute(
        self, plan_context: PlanOrchestrationContext, execution_plan: ExecutionPlan
    ) -> Iterator[dg.DagsterEvent]:
        # One context for all ops, so that resources start once. Compute logs are not captured: that would take
        # over the whole process's output.
        manager = PlanExecutionContextManager(
            job=plan_context.job,
            retry_mode=self.retries,
            execution_plan=execution_plan,
            run_config=plan_context.run_config,
            dagster_run=plan_context.dagster_run,
            instance=plan_context.instance,
        )
        with _event_files_held_open(plan_context.instance, plan_context.run_id):
            yield from ExecuteRunWithPlanIterable(execution_plan, _leg_events, manager)


@dg.executor(name="wf")
def wf_executor(_: dg.InitExecutorContext) -> dg.Executor:
    """Runs the steps that are ready at the same time."""
    return _Executor()


def _asks_for_all(instance: dg.DagsterInstance, dagster_run: dg.DagsterRun) -> bool:
    """The UI asks for the ops that it knows, which are too few if a step was added since the last reload."""
    known = instance.get_execution_plan_snapshot(dagster_run.execution_plan_snapshot_id or "")
    return not dagster_run.op_selection and len(known.step_keys_to_execute) == len(known.steps)


@contextlib.contextmanager
def _event_files_held_open(instance: dg.DagsterInstance, run_id: str) -> Iterator[None]:
    """Dagster connects anew for each event, and SQLite syncs and deletes its log when the last connection closes."""
    with contextlib.ExitStack() as stack:
        if path_of := getattr(instance.event_log_storage, "path_for_shard", None):
            for shard in (run_id, "index"):
                with contextlib.suppress(sqlite3.Error):
                    idle = stack.enter_context(contextlib.closing(sqlite3.connect(path_of(shard))))
                    idle.execute("PRAGMA schema_version").fetchall()
        yield


def _leg_events(job_context: PlanExecutionContext, execution_plan: ExecutionPlan) -> Iterator[dg.DagsterEvent]:
    instance, dagster_run = job_context.instance, job_context.dagster_run
    session: Session = getattr(job_context.scoped_resources_builder.build({SESSION}), SESSION)
    ops = _Ops(job_context, execution_plan, session)
    whole = all(map(ops.includes, session.plan.nodes.values())) or _asks_for_all(instance, dagster_run)
    failed_steps = False
    try:
        with (
            masked_output(session.services.secrets),
            session.lead(instance, dagster_run, ops.find_asset, whole=whole) as leg,
        ):
            try:
                selection, only = None, leg.run.options.only
                if only or session.is_selection:
                    nodes = session.plan.nodes.values()
                    selected = named_nodes(session.plan, only) if only else list(filter(ops.includes, nodes))
                    selection = select(leg.run, selected, dagster_run.parent_run_id)
                # Workers make their resources from wf.yaml.
                with contextlib.nullcontext() if session.has_replacements else coordinating(leg.run) as ops.coordinator:
                    for event in Driver(leg, ops, selection).events():
                        failed_steps |= event.is_step_failure
                        yield event
            except Exception as error:
                # Steps that still run must not spend on behalf of a run that is over.
                leg.abort(cause_of(error))
                leg.run.canceled.set()
            finally:
                status = leg.finish()
    except WfError as error:
        if session.host:
            session.host.error = error
        if isinstance(error, UsageError):
            instance.add_run_tags(dagster_run.run_id, {tags.STATUS: "refused"})
        hint = _OLD_RESUME if session.resume and not session.host and isinstance(error, UsageError) else ""
        raise PlainFailure(session.services.secrets.mask_text(f"{error}{hint}")) from None
    instance.add_run_tags(dagster_run.run_id, {tags.STATUS: status, **session.usage_tags()})
    if status in ("waiting", "canceled"):
        for question, links in questions(session.run, dagster_run.job_name) if status == "waiting" else ():
            instance.report_engine_event(question, dagster_run, EngineEventData(metadata=links))
        awaits_batch = status == "waiting" and any(each.batches for each in session.run.steps.records.values())
        message = _ENDINGS["batch" if awaits_batch else status].format(run=session.run.id[:8])
        current = instance.get_run_by_id(dagster_run.run_id)
        if current and current.status not in _STOPPED:
            instance.report_run_canceling(dagster_run, message=message)
        raise _PlainStop(message)
    if status != "succeeded" and not failed_steps:
        raise PlainFailure(causes(session.run))


def causes(run: Run) -> str:
    """For a failure that no op of this Dagster run shows, such as that of a step which a selection needed."""
    failed = [f'Step "{node.step_name}" failed: {run.steps.record(node).error}' for node in Flow(run).failures()]
    return "\n".join(filter(None, [run.record.error, *failed])) or "The run timed out."


_assigned: dict[str, dg.JobDefinition] = {}


def assigned_job(token: str) -> dg.JobDefinition:
    return _assigned[token]


def execute_in_worker(
    execute_plan: Callable[..., list[str]], job: dg.JobDefinition, instance: dg.DagsterInstance, run_id: str, op: str
) -> list[str]:
    """Does one op by dagster-celery's own task, and returns the events in which it failed.

    The task is given this machine's job and instance. The sender's would lead to the sender's paths, and to
    definitions that the worker loaded once and for all.
    """
    token = uuid.uuid4().hex
    no_capture = ConfigurableClassData("dagster._core.storage.noop_compute_log_manager", "NoOpComputeLogManager", "{}")
    ref = instance.get_ref()._replace(compute_logs_data=no_capture)
    _assigned[token] = job
    try:
        pointer = dg.build_reconstructable_job(__name__, assigned_job.__name__, (token,))
        arguments = ExecuteStepArgs(pointer.get_python_origin(), run_id, [op], ref, RetryMode.DISABLED)
        events = execute_plan(pack_value(arguments), pointer.to_dict())
    finally:
        del _assigned[token]
    return [event for event in events if dg.deserialize_value(event, dg.DagsterEvent).is_step_failure]


def execute_here(
    job: dg.JobDefinition,
    instance: dg.DagsterInstance,
    root: Path,
    *,
    run_id: str,
    config: Mapping[str, Any],
    run_tags: Mapping[str, str],
    parent: dg.DagsterRun | None,
) -> None:
    """Runs the job in this process, as a run that the UI can re-execute, which one by `execute_job` is not."""
    pointer = ModuleCodePointer(tags.MODULE, "defs", str(root))
    repository = RemoteRepositoryOrigin(RegisteredCodeLocationOrigin(tags.LOCATION), "__repository__")
    if not instance.get_python_log_dagster_handler_config():
        # Even with none to add, Dagster would set up logging anew. That closes the calling program's handlers, and
        # deadlocks with a run on another thread.
        instance.get_yaml_python_handlers = list  # type: ignore[method-assign]
    with capture_interrupts():
        run = instance.create_run_for_job(
            job,
            run_id=run_id,
            run_config=config,
            tags={**job.run_tags, **run_tags},
            parent_run_id=parent.run_id if parent else None,
            root_run_id=(parent.root_run_id or parent.run_id) if parent else None,
            job_code_origin=JobPythonOrigin(job.name, RepositoryPythonOrigin(sys.executable, pointer)),
            remote_job_origin=RemoteJobOrigin(repository, job.name),
        )
        with contextlib.suppress(dg.DagsterExecutionInterruptedError):
            execute_run(InMemoryJob(job), run, instance)
