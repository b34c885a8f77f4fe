"""A dagster-celery worker for one project."""

import contextlib
import gc
import importlib
import logging
import os
import socket
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import dagster as dg
from celery import signals
from celery.exceptions import CPendingDeprecationWarning, SecurityWarning
from dagster_celery.tasks import create_task

from wf_defs.compiler.job import build_job
from wf_defs.compiler.resources import job_resources
from wf_defs.compiler.steps import do_without_op
from wf_defs.engine.plans.plan import Plan
from wf_defs.engine.steps.work import StepWork
from wf_defs.execution.cluster.handovers import FORMAT, QUEUE, TASK, Channel, Order, Report, celery_app, own_queue
from wf_defs.execution.cluster.heartbeat import Heartbeat
from wf_defs.execution.cluster.member import share_limits, version
from wf_defs.execution.cluster.shards import Workers
from wf_defs.execution.executor import execute_in_worker
from wf_defs.execution.session import SESSION, Launcher, Session
from wf_defs.spec.project import load_project
from wf_defs.steps.commands.shared_folder import check_folder
from wf_resources.errors import StepError, StorageError, UsageError, cause_of
from wf_resources.secrets.masked_output import masked_output
from wf_resources.storage.broker import LEASE_S, Broker
from wf_resources.values import Json

_PRELOADED = ("s3fs", "wf_defs.steps.prompting.prompt", "wf_resources.providers.hosted.client")
_log = logging.getLogger("wf.worker")


class Worker:
    def __init__(self, root: Path, broker: Broker, instance: dg.DagsterInstance) -> None:
        self.name = f"{socket.gethostname()}-{os.getpid()}"
        self._root, self._broker, self._instance = root, broker, instance
        self._secrets = load_project(root).secrets()
        self._app = celery_app(broker)
        self._execute_plan = create_task(self._app)
        self._last_leg: str | None = None

    def serve(self, slots: int) -> int:
        """Takes work until a signal ends it, and returns the exit status."""

        @self._app.task(name=TASK)  # type: ignore[untyped-decorator]
        def handover(payload: dict[str, Json]) -> None:
            try:
                self._take(payload)
            except StorageError as error:
                _log.warning("%s", error)

        def announce() -> None:
            with contextlib.suppress(StorageError):
                self._broker.announce(self.name)

        def ready(**_: Any) -> None:
            announce()
            worker.timer.call_repeatedly(LEASE_S / 4, announce)
            _log.info("Worker %s is ready, for %d steps at once. Ctrl-C stops it.", self.name, slots)

        def retire(**_: Any) -> None:
            with contextlib.suppress(StorageError):
                self._broker.retire(self.name)

        # Ctrl-C reaches a whole process group, and in a slot Dagster would take it as the end of the op.
        signals.worker_process_init.connect(lambda **_: os.setpgrp(), weak=False)
        signals.worker_ready.connect(ready)
        signals.worker_shutting_down.connect(retire)
        _log.setLevel(logging.INFO)
        self._app.conf.update(worker_log_format="%(asctime)s %(message)s", broker_connection_max_retries=None)
        # These advise settings and options of Celery's that a user of wf cannot reach.
        for advice in (CPendingDeprecationWarning, SecurityWarning):
            warnings.filterwarnings("ignore", category=advice)
        worker = self._app.Worker(
            hostname=self.name,
            queues=[QUEUE, own_queue(self.name)],
            concurrency=slots,
            loglevel="WARNING",
            quiet=True,
            **dict.fromkeys(("without_mingle", "without_gossip", "without_heartbeat"), True),
        )
        # Loaded before the slots are forked, they cost time and memory once.
        for module in _PRELOADED:
            importlib.import_module(module)
        gc.freeze()
        worker.start()
        return int(worker.exitcode or 0)

    def _take(self, payload: dict[str, Json]) -> None:
        line = Channel(self._broker, payload["id"])
        if not (line.signal() and line.claim(self.name)):
            return
        heartbeat = Heartbeat(line, self.name, payload["node"])
        with heartbeat.reporting() as last:
            try:
                if payload["format"] != FORMAT:
                    raise UsageError(
                        f"it reads orders of format {FORMAT}, not {payload['format']}. Install one wf on all."
                    )
                self._do(Order(**payload), heartbeat, last)
            except StepError as error:
                last.error = self._secrets.mask_text(str(error))
            except Exception as error:
                last.error = self._secrets.mask_text(f"Worker {self.name} cannot do the step: {cause_of(error)}")
                _log.warning("%s", last.error)

    def _do(self, order: Order, heartbeat: Heartbeat, last: Report) -> None:
        with self._attached(order) as session, heartbeat.watching(session.run), masked_output(session.services.secrets):
            run, node = session.run, session.plan.nodes[order.node]
            session.crew = crew = Workers(run, self._broker, self._app, order, self.name)
            run.is_shared = True
            what = f"{len(order.shard):,} items of step" if order.shard else "step"
            _log.info("Run %s of %s: %s %s", run.id[:8], order.pipeline, what, node.key)
            if order.shard is None:
                if order.op is None:
                    last.events = list(map(dg.serialize_value, do_without_op(session, node, _log, again=order.again)))
                else:
                    secrets, instance = session.services.secrets, self._instance
                    job = build_job(session.project, session.plan, secrets, Launcher(secrets, session=session))
                    last.events = execute_in_worker(self._execute_plan, job, instance, order.dagster_run, order.op)
                if not heartbeat.is_orphaned:
                    run.steps.save(run.steps.record(node))
            else:
                window = StepWork(run, node, _log).window()
                heartbeat.items = window.items
                with contextlib.closing(heartbeat.items.outcomes):
                    try:
                        run.loop.submit(crew.do_shard(window, order.shard)).result()
                    finally:
                        run.recorder.flush()
                        run.budgets.write()

    @contextlib.contextmanager
    def _attached(self, order: Order) -> Iterator[Session]:
        """The project is read anew for each order, so that an edit needs no restart."""
        if order.dagster_run != self._last_leg:
            self._last_leg = order.dagster_run
            _forget_modules(self._root)
        if order.op and not self._instance.has_run(order.dagster_run):
            raise UsageError(
                "its Dagster storage does not hold the run. Dagster's own commands need `storage: postgres` in "
                "dagster.yaml, on the database that wf.yaml names, and each project needs a queue of its own."
            )
        project = load_project(self._root)
        resources = job_resources(project, Plan(project.pipeline(order.pipeline), project.pipeline), None)
        with dg.build_resources(resources, self._instance, {SESSION: {"config": {"inputs": {}}}}) as built:
            session: Session = getattr(built, SESSION)
            with session.attach(session.storage.journal.run(order.run)) as run:
                if version(run) != order.version:
                    raise UsageError(
                        f'its copy of pipeline "{order.pipeline}" (in {self._root}) is not the one that the run began '
                        "with. The pipeline, the files and functions that it names, wf.yaml, each provider's address "
                        "and model, and the version of wf must be the same on all machines. Make them so, then resume."
                    )
                check_folder(run.services, [each.step for each in run.plan.every_node()], run.id, order.dagster_run)
                share_limits(run, self._broker)
                yield session


def _forget_modules(root: Path) -> None:
    """Has the project's own modules imported anew."""
    for name, module in list(sys.modules.items()):
        path = Path(getattr(module, "__dict__", {}).get("__file__") or "/")
        is_library = "site-packages" in path.parts or name.partition(".")[0] in ("wf_defs", "wf_resources", "__main__")
        if path.is_relative_to(root) and not is_library:
            del sys.modules[name]
