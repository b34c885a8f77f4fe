"""wf's executor, and the launch of a job in this process. Every use of Dagster's private API is in this module.

Dagster's own executors run one op at a time or pay seconds for a process each, and after a failure they go on
starting other ops. This one runs ready ops on threads, and leaves to the leg which those are.
"""

import contextlib
import json
import logging
import signal
import sqlite3
import threading
import time
import uuid
from abc import abstractmethod
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from functools import partial
from typing import Any, NoReturn

import dagster as dg
from dagster._core.errors import DagsterUserCodeProcessError
from dagster._core.events import EngineEventData
from dagster._core.execution.api import ExecuteRunWithPlanIterable, execute_run
from dagster._core.execution.context_creation_job import PlanExecutionContextManager
from dagster._core.execution.plan.execute_plan import dagster_event_sequence_for_step
from dagster._core.execution.plan.instance_concurrency_context import InstanceConcurrencyContext
from dagster._core.execution.plan.objects import StepFailureData
from dagster._core.execution.retries import RetryMode
from dagster._core.remote_origin import RegisteredCodeLocationOrigin, RemoteJobOrigin, RemoteRepositoryOrigin
from dagster._grpc.types import ExecuteStepArgs
from dagster._serdes import ConfigurableClassData
from dagster._utils.interrupts import capture_interrupts, pop_captured_interrupt
from dagster_shared.error import SerializableErrorInfo

from wf_defs.engine.plans.plan import Node
from wf_defs.execution import tags
from wf_defs.execution.approval import questions
from wf_defs.execution.driver import Ops
from wf_defs.execution.leading import causes, lead
from wf_defs.execution.session import SESSION, Session
from wf_resources.errors import UsageError, WfError

_STATUS_POLL_S = 1.0
_SHOW_EVENTS_S = 0.5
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


class Leader(Ops):
    """Leads a leg inside a Dagster run, for the ops of a job or for the one op of its assets."""

    def __init__(self, session: Session, dagster_run: dg.DagsterRun) -> None:
        self.session, self._dagster_run, self._polled = session, dagster_run, time.monotonic()

    def interrupted(self) -> bool:
        if pop_captured_interrupt():
            return True
        # The UI cannot signal a process that it did not start, but Terminate still changes the run's status.
        if time.monotonic() - self._polled < _STATUS_POLL_S:
            return False
        self._polled = time.monotonic()
        return self._is_stopped()

    @abstractmethod
    def find_asset(self, key: dg.AssetKey) -> dg.AssetsDefinition | None: ...

    def events(self, *, whole: bool = True) -> Generator[dg.DagsterEvent, None, None]:
        """Leads the leg, and logs the questions that it ends with."""
        session = self.session
        try:
            with capture_interrupts():
                status = yield from lead(session, self._dagster_run, self, self.find_asset, whole=whole)
        except WfError as error:
            is_left_over = session.resume and not session.launcher and self._dagster_run.job_name == session.job
            hint = _OLD_RESUME if is_left_over and isinstance(error, UsageError) else ""
            raise PlainFailure(session.services.secrets.mask_text(f"{error}{hint}")) from None
        for question, links in questions(session.run, session.job) if status == "waiting" else ():
            session.instance.report_engine_event(question, self._dagster_run, EngineEventData(metadata=links))

    def ending(self) -> str:
        """Says how to go on with a leg that waits or was canceled."""
        run = self.session.run
        awaits_batch = run.record.status == "waiting" and any(each.batches for each in run.steps.records.values())
        return _ENDINGS["batch" if awaits_batch else run.record.status].format(run=run.id[:8])

    def stop(self) -> NoReturn:
        """Ends Dagster's run as canceled, which is how it shows one that waits too."""
        if not self._is_stopped():
            self.session.instance.report_run_canceling(self._dagster_run, message=self.ending())
        # From an op, Dagster would pass an interruption on with a stack.
        raise (PlainFailure if self.session.in_one_op else _PlainStop)(self.ending())

    def _is_stopped(self) -> bool:
        run = self.session.instance.get_run_by_id(self._dagster_run.run_id)
        return bool(run and run.status in _STOPPED)


class _Ops(Leader):
    def __init__(self, context: Any, plan: Any, session: Session) -> None:
        super().__init__(session, context.dagster_run)
        self._context, self._plan = context, plan
        self._steps = {(step.tags or {})[tags.NODE]: step for step in plan.get_steps_to_execute_in_topo_order()}

    def includes(self, node: Node) -> bool:
        return node.key in self._steps

    def prepare(self, node: Node) -> Callable[[], Iterable[dg.DagsterEvent]]:
        if not self.includes(node):
            return partial(self._do_without_op, node)
        context = self._step_context(node)
        work: Callable[[], Iterable[dg.DagsterEvent]] = partial(dagster_event_sequence_for_step, context)
        if coordinator := self.session.coordinator_for(node):
            work = partial(_events_from_worker, partial(coordinator.execute, node, context.step.key), context)
        return partial(self._in_pool, context, work) if context.step.pool else work

    def skipped(self, node: Node) -> dg.DagsterEvent:
        return dg.DagsterEvent.step_skipped_event(self._step_context(node))

    def _in_pool(self, context: Any, work: Callable[[], Iterable[dg.DagsterEvent]]) -> Iterator[dg.DagsterEvent]:
        """It is each executor's own duty to hold an op back until its pool has a free slot."""
        run, step = self.session.run, context.step
        with InstanceConcurrencyContext(context.instance, self._dagster_run) as slots:
            if not slots.claim(step.pool, step.key):
                context.log.info(f'Waiting for a free slot in the pool "{step.pool}".')
                while not (run.canceled.wait(0.1) or run.out_of_time or slots.claim(step.pool, step.key)):
                    pass
            try:
                yield from work()
            finally:
                slots.free_step(step.key)

    def _do_without_op(self, node: Node) -> tuple[()]:
        """Does a step that a selection needs, or whose file has changed since the run that is re-executed."""
        for event in self.session.do_without_op(self.session, node, logging.getLogger("wf")):
            self.session.instance.report_runless_asset_event(event)
        return ()

    def find_asset(self, key: dg.AssetKey) -> dg.AssetsDefinition | None:
        try:
            repository = self._context.repository_def
        except Exception:  # The job was not loaded from definitions, and Dagster's class for that is not public.
            return None
        found: dg.AssetsDefinition | None = repository.assets_defs_by_key.get(key)
        return found

    def _step_context(self, node: Node) -> Any:
        # Only ever on the main thread: making a context on a step's thread deadlocks.
        return self._context.for_step(self._steps[node.key], self._plan.known_state)


def _events_from_worker(execute: Callable[[], list[str]], step_context: Any) -> list[dg.DagsterEvent]:
    """The worker logs all its events. Only those of a failure come back, since they decide how the run ends."""
    try:
        return [dg.deserialize_value(event, dg.DagsterEvent) for event in execute()]
    except WfError as error:
        failure = StepFailureData(SerializableErrorInfo(str(error), [], "Failure"), user_failure_data=None)
        return [dg.DagsterEvent.step_failure_event(step_context, failure)]


class _Executor(dg.Executor):
    @property
    def retries(self) -> RetryMode:
        return RetryMode.DISABLED

    def execute(self, plan_context: Any, execution_plan: Any) -> Iterator[dg.DagsterEvent]:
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
    """Dagster connects anew for each event, and SQLite syncs and deletes its log when the last connection closes.

    The UI watches the run's file and not that log, so what has gathered there is moved over twice a second.
    """
    path_of, over = getattr(instance.event_log_storage, "path_for_shard", None), threading.Event()

    def hold(run_file: str, index_file: str) -> None:
        with (
            contextlib.suppress(sqlite3.Error),
            contextlib.closing(sqlite3.connect(run_file)) as events,
            contextlib.closing(sqlite3.connect(index_file)) as index,
        ):
            for connection in (events, index):
                connection.execute("PRAGMA schema_version").fetchall()
            while not over.wait(_SHOW_EVENTS_S):
                events.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()

    with contextlib.ExitStack() as stack:
        if path_of:
            holder = threading.Thread(target=hold, args=(path_of(run_id), path_of("index")), daemon=True)
            holder.start()
            stack.callback(holder.join)
            stack.callback(over.set)
        yield


def _leg_events(job_context: Any, execution_plan: Any) -> Iterator[dg.DagsterEvent]:
    session: Session = getattr(job_context.scoped_resources_builder.build({SESSION}), SESSION)
    ops = _Ops(job_context, execution_plan, session)
    has_every_op = all(map(ops.includes, session.plan.nodes.values()))
    whole = has_every_op or _asks_for_all(session.instance, job_context.dagster_run)
    failed_steps = False
    with contextlib.closing(ops.events(whole=whole)) as events:
        for event in events:
            failed_steps |= event.is_step_failure
            yield event
    if session.run.record.status in ("waiting", "canceled"):
        ops.stop()
    if session.run.record.status != "succeeded" and not failed_steps:
        raise PlainFailure(causes(session.run))


_assigned: dict[str, dg.JobDefinition] = {}


def assigned_job(token: str) -> dg.JobDefinition:
    return _assigned[token]


@contextlib.contextmanager
def _pointer_to(job: dg.JobDefinition) -> Iterator[Any]:
    """Dagster executes only a job that it can load by name."""
    token = uuid.uuid4().hex
    _assigned[token] = job
    try:
        yield dg.build_reconstructable_job(__name__, assigned_job.__name__, (token,))
    finally:
        del _assigned[token]


def execute_in_worker(
    execute_plan: Callable[..., list[str]], job: dg.JobDefinition, instance: dg.DagsterInstance, run_id: str, op: str
) -> list[str]:
    """Does one op by dagster-celery's own task, and returns the events in which it failed.

    The task is given this machine's job and instance. The sender's would lead to the sender's paths, and to
    definitions that the worker loaded once and for all.
    """
    no_capture = ConfigurableClassData("dagster._core.storage.noop_compute_log_manager", "NoOpComputeLogManager", "{}")
    ref = instance.get_ref()._replace(compute_logs_data=no_capture)
    with _pointer_to(job) as pointer:
        arguments = ExecuteStepArgs(pointer.get_python_origin(), run_id, [op], ref, RetryMode.DISABLED)
        events = execute_plan(json.loads(dg.serialize_value(arguments)), pointer.to_dict())
    return [event for event in events if dg.deserialize_value(event, dg.DagsterEvent).is_step_failure]


@contextlib.contextmanager
def _sigterm_restored() -> Iterator[None]:
    """Dagster leaves SIGTERM with the handler of SIGINT, and the calling program may have had one of its own."""
    handler = signal.getsignal(signal.SIGTERM)
    try:
        yield
    finally:
        if handler is not None and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, handler)


def execute_here(
    job: dg.JobDefinition,
    instance: dg.DagsterInstance,
    *,
    run_id: str,
    config: Mapping[str, Any],
    run_tags: Mapping[str, str],
    parent: dg.DagsterRun | None,
) -> None:
    """Runs the job in this process, as a run that the UI can re-execute, which one by `execute_job` is not."""
    repository = RemoteRepositoryOrigin(RegisteredCodeLocationOrigin(tags.LOCATION), tags.REPOSITORY_NAME)
    if not instance.get_python_log_dagster_handler_config():
        # Even with none to add, Dagster would set up logging anew. That closes the calling program's handlers, and
        # deadlocks with a run on another thread.
        instance.get_yaml_python_handlers = list  # type: ignore[method-assign]
    with _sigterm_restored(), capture_interrupts(), _pointer_to(job) as pointer:
        run = instance.create_run_for_job(
            job,
            run_id=run_id,
            run_config=config,
            tags={**job.run_tags, **run_tags},
            parent_run_id=parent.run_id if parent else None,
            root_run_id=(parent.root_run_id or parent.run_id) if parent else None,
            job_code_origin=pointer.get_python_origin(),
            remote_job_origin=RemoteJobOrigin(repository, job.name),
        )
        with contextlib.suppress(dg.DagsterExecutionInterruptedError):
            execute_run(pointer, run, instance)
