"""The resource that all ops of a job share: one Dagster run's leg of a wf run."""

import contextlib
import logging
import uuid
from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import dagster as dg

from wf_defs.engine.items.window import Crew
from wf_defs.engine.plans.plan import Node, Plan
from wf_defs.engine.runs.leg import Leg, Listener
from wf_defs.engine.runs.notify import telling_of_refusal
from wf_defs.engine.runs.options import Options, Resume
from wf_defs.engine.runs.preflight import check_environment
from wf_defs.engine.runs.resuming import apply_resume, check_resume, first_leg, next_leg
from wf_defs.engine.runs.run import Run
from wf_defs.engine.runs.storage import Storage
from wf_defs.execution import tags
from wf_defs.execution.admission import admit, needed_part, planned
from wf_defs.execution.outputs import AssetReader, FindAsset
from wf_defs.execution.reaper import reap
from wf_defs.execution.tracing import tracing
from wf_defs.spec.pipeline import partition_of
from wf_defs.spec.project import Project
from wf_defs.steps.base import Services
from wf_resources.errors import WfError
from wf_resources.journal.records import Collector, RunRecord
from wf_resources.secrets import Secrets
from wf_resources.values import Json, digest

if TYPE_CHECKING:
    from wf_defs.execution.cluster.coordinator import Coordinator

SESSION = "wf_run"
"""The key of this resource."""
AssetEvent = dg.AssetMaterialization | dg.AssetObservation | dg.AssetCheckEvaluation

_FROM_FAILURE = ("dagster/is_resume_retry", "dagster/is_asset_resume_retry")


@dataclass
class Launcher:
    """The program that runs a job in its own process, and wants to follow it. It has checked the request."""

    secrets: Secrets
    listener: Listener | None = None
    verbose: bool = False
    detach: bool = False
    """Whether it leaves open batches to a later `wf resume`."""
    began: bool = False
    error: WfError | None = None
    """What kept the run from starting, or from being recorded."""
    session: "Session | None" = None
    """On a worker: the session that it has attached already."""


@dataclass
class Session:
    project: Project
    plan: Plan
    services: Services
    storage: Storage
    options: Options
    resume: Resume | None
    launcher: Launcher | None
    instance: dg.DagsterInstance
    do_without_op: Callable[["Session", Node, logging.Logger], list[AssetEvent]]
    io_manager: dg.IOManager | None = None
    """The team's own."""
    coordinator: "Coordinator | None" = None
    """While the leg is led, if there are workers."""
    crew: Crew | None = None
    """On a worker: the others."""
    has_replacements: bool = False
    replaced_providers: Sequence[str] = ()
    is_selection: bool = False
    """Whether the user chose some of the ops. Known once the leg is open."""
    in_one_op: bool = False
    """Whether the op of the pipeline's assets leads the leg, in a Dagster run that may hold others."""
    _overrides: dict[str, Json] = field(default_factory=dict)
    _collector: Collector = "process"
    _run: Run | None = None

    @property
    def run(self) -> Run:
        if self._run is None:
            raise dg.Failure("This job needs wf's executor, which `execute_in_process` ignores. Use `run_pipeline`.")
        return self._run

    @property
    def job(self) -> str:
        return tags.dagster_name(self.plan.pipeline.job_name)

    def coordinator_for(self, node: Node) -> "Coordinator | None":
        """Gives None if the node is done in this process."""
        return self.coordinator if self.coordinator and self.coordinator.takes(node) else None

    @contextlib.contextmanager
    def lead(self, dagster_run: dg.DagsterRun, find: FindAsset, *, whole: bool) -> Iterator[Leg]:
        """Opens the leg, and holds the run's lock until it is over. `whole`: no op was left out on purpose."""
        reap(self.instance, self.project.root, self.storage.journal)
        parent = self._repeated(dagster_run)
        resume = self._resume_for(dagster_run, parent)
        # Ops are also left out after a failure, and then the run goes on as what it was.
        self.is_selection = not whole and (not resume or bool(parent and parent.tags.get(tags.PARTIAL) == "true"))
        # A team's assets that come after an op need its batches to have ended.
        if not self.in_one_op and (self.launcher is None or self.launcher.detach):
            self._collector = "person" if self.launcher else "sensor"
        assets = AssetReader(self.project, self.storage, self.instance, find)
        leg_id = self._place_in(dagster_run) + (uuid.uuid4().hex[:8] if self.in_one_op else "")
        with (
            self._resumed(resume, leg_id, assets) if resume else self._begun(leg_id, assets, whole),
            self._leg() as leg,
        ):
            yield leg

    @contextlib.contextmanager
    def attach(self, record: RunRecord) -> Iterator[Run]:
        """Lets this process's ops work on the run."""
        self._override(Options(**record.options))
        self._run = Run(self.plan, self.services, self.storage, record)
        with contextlib.closing(self._run):
            yield self._run

    @contextlib.contextmanager
    def _leg(self) -> Iterator[Leg]:
        run = self.run
        if self.launcher:
            self.launcher.began = True
        with tracing(run) as tracer:
            listeners = [each for each in (self.launcher.listener if self.launcher else None, tracer) if each]

            def tell(run: Run, event: Json) -> None:
                for listener in listeners:
                    listener(run, event)

            yield Leg(run, tell)

    @contextlib.contextmanager
    def _begun(self, leg_id: str, assets: AssetReader, whole: bool) -> Iterator[Run]:
        journal, secrets = self.storage.journal, self.services.secrets
        self.options = replace(self.options, overrides=secrets.mask(self.options.overrides))
        with self._telling_of_refusal(self.options):
            self._override(self.options)
            if not self.launcher:
                admit(self.project, self.plan, self.options, secrets, whole=whole, replaced=self.replaced_providers)
            self._read_from(assets, self.options)
        run_id = str(uuid.uuid4()) if self.in_one_op else leg_id
        record = first_leg(self.plan, replace(self.options, inputs=secrets.mask(self.options.inputs)), run_id)
        record.dagster_run_id = leg_id
        self._describe_leg(record)
        with journal.locks.holding(record.id), self.attach(record) as run:
            journal.begin_leg(record)
            yield run

    @contextlib.contextmanager
    def _resumed(self, resume: Resume, leg_id: str, assets: AssetReader) -> Iterator[Run]:
        journal, secrets, instance = self.storage.journal, self.services.secrets, self.instance
        before = journal.find_run(resume.run, previews=True)
        options = Options(**before.options)
        if before.pipeline == self.plan.pipeline.name:
            self._override(options)
        check_resume(journal, self.plan, before, resume)
        with self._telling_of_refusal(options, before.id):
            if not self.launcher:
                check_environment(
                    self.project, needed_part(self.project, self.plan, options, self.replaced_providers), secrets
                )
            self._read_from(assets, options)
        with journal.locks.holding(before.id):
            # Another resume may have come and gone since the look above.
            now = replace(journal.run(before.id), status=before.status)
            check_resume(journal, self.plan, now, replace(resume, leg=before.leg))
            record = next_leg(self.plan, deepcopy(before), leg_id)
            self._describe_leg(record)
            with self.attach(record) as run:
                apply_resume(run, before, resume)
                journal.begin_leg(record)
                asked_in = tags.dagster_run_of(before.dagster_run_id)
                if before.status == "waiting" and instance.has_run(asked_in):
                    instance.add_run_tags(asked_in, {tags.STATUS: "continued"})
                yield run

    def _telling_of_refusal(
        self, options: Options, run_id: str | None = None
    ) -> contextlib.AbstractContextManager[None]:
        pipeline = self.plan.pipeline
        known = {"run_id": run_id, "partition": partition_of(pipeline, options.inputs)}
        return telling_of_refusal(self.project, pipeline.name, unless=options.preview, **known)

    def _describe_leg(self, record: RunRecord) -> None:
        record.outline, record.collector = self.services.secrets.mask(record.outline), self._collector
        record.replaced = sorted({*record.replaced, *self.replaced_providers})

    def _read_from(self, assets: AssetReader, options: Options) -> None:
        assets.replaced = self.replaced_providers
        assets.reader, assets.partition = self.plan.pipeline, partition_of(self.plan.pipeline, options.inputs)
        assets.check(needed_part(self.project, self.plan, options))
        self.services.kept["load_asset"] = assets

    def _place_in(self, dagster_run: dg.DagsterRun) -> str:
        """How the ids of this pipeline's legs in that Dagster run begin."""
        if not self.in_one_op:
            return dagster_run.run_id
        return f"{dagster_run.run_id}/{digest([self.job, partition_of(self.plan.pipeline, self.options.inputs)])[:12]}/"

    def _run_in(self, dagster_run: dg.DagsterRun) -> RunRecord | None:
        return next(iter(self.storage.journal.runs_in(self._place_in(dagster_run))), None)

    def _repeated(self, dagster_run: dg.DagsterRun) -> dg.DagsterRun | None:
        """The run that this one re-executes. Going on from a failure passes over such tries as never began."""
        parent = self.instance.get_run_by_id(dagster_run.parent_run_id) if dagster_run.parent_run_id else None
        if parent and _is_from_failure(parent) and _is_from_failure(dagster_run) and not self._run_in(parent):
            return self._repeated(parent) or parent
        return parent

    def _override(self, options: Options) -> None:
        """A job that Dagster loaded was made from the files alone. A launcher has built its job with the overrides."""
        if not self.launcher and options.overrides != self._overrides:
            self.project, self.plan = planned(self.project, self.plan.pipeline.name, options)
            self._overrides = options.overrides

    def _resume_for(self, dagster_run: dg.DagsterRun, parent: dg.DagsterRun | None) -> Resume | None:
        """A re-execution that goes on with no run takes the options of the run that it repeats."""
        journal = self.storage.journal
        # An op that Dagster retries goes on with its own run.
        if self.in_one_op and (tried := self._run_in(dagster_run)) and tried.status != "succeeded":
            return Resume(tried.id, tried.leg)
        run = self._run_in(parent) if parent else None
        inherited = parent and parent.run_config.get("resume") == dagster_run.run_config.get("resume")
        # An answer or `from_step` holds once. If the parent never began, `leg` or `question` tells whether it is due.
        from_failure = _is_from_failure(dagster_run)
        is_plain = self.resume == Resume(self.resume.run) if self.resume else False
        if self.resume and (
            not inherited
            or (not run and (self.resume.leg is not None or self.resume.question or (is_plain and from_failure)))
        ):
            return self.resume
        if self.resume:
            self.options = Options(**journal.find_run(self.resume.run, previews=True).options)
        if not run:
            return None
        # Dagster stores config with its keys sorted, which would change each prompt that shows a mapping.
        same = {name: value for name, value in run.options["inputs"].items() if self.options.inputs.get(name) == value}
        self.options = replace(self.options, inputs={**self.options.inputs, **same})
        if self.options.overrides == run.options.get("overrides"):
            self.options = replace(self.options, overrides=run.options["overrides"])
        goes_on = from_failure and run.status != "succeeded" and not run.preview
        return Resume(run.id, run.leg) if goes_on else None


def _is_from_failure(dagster_run: dg.DagsterRun) -> bool:
    return any(dagster_run.tags.get(name) == "true" for name in _FROM_FAILURE)
