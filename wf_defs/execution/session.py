"""The resource that all ops of a job share: one Dagster run's leg of a wf run."""

import contextlib
import logging
from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace

import dagster as dg

from wf_defs.engine.runs.leg import Leg, Listener
from wf_defs.engine.runs.notify import telling_of_refusal
from wf_defs.engine.runs.options import Options, Resume
from wf_defs.engine.runs.plan import Node, Plan
from wf_defs.engine.runs.preflight import check_environment
from wf_defs.engine.runs.resuming import apply_resume, check_resume, first_leg, next_leg
from wf_defs.engine.runs.run import Run
from wf_defs.engine.runs.storage import Storage
from wf_defs.engine.steps.window import Crew
from wf_defs.execution import tags
from wf_defs.execution.admission import admit, needed_part, planned
from wf_defs.execution.outputs import AssetReader, FindAsset, partition_of
from wf_defs.execution.reaper import reap
from wf_defs.execution.tracing import tracing
from wf_defs.spec.project import Project
from wf_defs.steps.base import Services
from wf_resources.errors import WfError
from wf_resources.journal.records import Collector, RunRecord, Usage
from wf_resources.secrets import Secrets
from wf_resources.values import Json

SESSION = "wf_run"
"""The key of this resource."""
AssetEvent = dg.AssetMaterialization | dg.AssetObservation | dg.AssetCheckEvaluation

_FROM_FAILURE = "dagster/is_resume_retry"


@dataclass
class Host:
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
    host: Host | None
    do_without_op: Callable[[Run, Node, logging.Logger, dg.IOManager | None], list[AssetEvent]]
    io_manager: dg.IOManager | None = None
    """The team's own."""
    crew: Crew | None = None
    """On a worker: the others."""
    has_replacements: bool = False
    replaced_providers: Sequence[str] = ()
    is_selection: bool = False
    """Whether the user chose some of the ops. Known once the leg is open."""
    _overrides: dict[str, Json] = field(default_factory=dict)
    _collector: Collector = "process"
    _run: Run | None = None

    @property
    def run(self) -> Run:
        if self._run is None:
            raise dg.Failure("This job needs wf's executor, which `execute_in_process` ignores. Use `run_pipeline`.")
        return self._run

    @contextlib.contextmanager
    def lead(
        self, instance: dg.DagsterInstance, dagster_run: dg.DagsterRun, find: FindAsset, *, whole: bool
    ) -> Iterator[Leg]:
        """Opens the leg, and holds the run's lock until it is over. `whole`: no op was left out on purpose."""
        reap(instance, self.project.root, self.storage.journal)
        parent = self._repeated(instance, dagster_run)
        resume = self._resume_for(dagster_run, parent)
        # Ops are also left out after a failure, and then the run goes on as what it was.
        self.is_selection = not whole and (not resume or bool(parent and parent.tags.get(tags.PARTIAL) == "true"))
        if self.host is None or self.host.detach:
            self._collector = "person" if self.host else "sensor"
        assets = AssetReader(self.project, self.storage, instance, find)
        with self._resumed(resume, dagster_run, assets) if resume else self._begun(dagster_run.run_id, assets, whole):
            self._tag(instance, dagster_run)
            with self._leg() as leg:
                yield leg

    @contextlib.contextmanager
    def lead_within(self, instance: dg.DagsterInstance, run_id: str, find: FindAsset) -> Iterator[Leg]:
        """Opens a new run inside an op of a Dagster run that is not its own."""
        with (
            self._begun(run_id, AssetReader(self.project, self.storage, instance, find), whole=True),
            self._leg() as leg,
        ):
            yield leg

    def usage_tags(self) -> dict[str, str]:
        usage = Usage()
        for _, used in self.storage.journal.attempts.totals(self.run.id).values():
            usage.add(used)
        if self.run.options.preview or not (usage.calls or usage.reused):
            return {}
        at_least = "at least " if usage.unpriced_calls else ""
        cost = {} if usage.cost_usd is None else {tags.COST: f"{at_least}{usage.cost_usd:.6f}".rstrip("0").rstrip(".")}
        return {tags.TOKENS: str(usage.tokens), **cost}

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
        if self.host:
            self.host.began = True
        with tracing(run) as tracer:
            listeners = [each for each in (self.host.listener if self.host else None, tracer) if each]

            def tell(run: Run, event: Json) -> None:
                for listener in listeners:
                    listener(run, event)

            yield Leg(run, tell)

    @contextlib.contextmanager
    def _begun(self, run_id: str, assets: AssetReader, whole: bool) -> Iterator[Run]:
        journal, secrets = self.storage.journal, self.services.secrets
        self.options = replace(self.options, overrides=secrets.mask(self.options.overrides))
        with self._telling_of_refusal(self.options):
            self._override(self.options)
            if not self.host:
                admit(self.project, self.plan, self.options, secrets, whole=whole, replaced=self.replaced_providers)
            self._read_from(assets, self.options)
        record = first_leg(self.plan, replace(self.options, inputs=secrets.mask(self.options.inputs)), run_id)
        self._describe_leg(record)
        with journal.locks.holding(record.id), self.attach(record) as run:
            journal.begin_leg(record)
            yield run

    @contextlib.contextmanager
    def _resumed(self, resume: Resume, dagster_run: dg.DagsterRun, assets: AssetReader) -> Iterator[Run]:
        journal, secrets, instance = self.storage.journal, self.services.secrets, assets.instance
        before = journal.find_run(resume.run, previews=True)
        options = Options(**before.options)
        if before.pipeline == self.plan.pipeline.name:
            self._override(options)
        check_resume(journal, self.plan, before, resume)
        with self._telling_of_refusal(options, before.id):
            if not self.host:
                check_environment(
                    self.project, needed_part(self.project, self.plan, options, self.replaced_providers), secrets
                )
            self._read_from(assets, options)
        with journal.locks.holding(before.id):
            # Another resume may have come and gone since the look above.
            now = replace(journal.run(before.id), status=before.status)
            check_resume(journal, self.plan, now, replace(resume, leg=before.leg))
            record = next_leg(self.plan, deepcopy(before), dagster_run.run_id)
            self._describe_leg(record)
            with self.attach(record) as run:
                apply_resume(run, before, resume)
                journal.begin_leg(record)
                if before.status == "waiting" and instance.has_run(before.dagster_run_id):
                    instance.add_run_tags(before.dagster_run_id, {tags.STATUS: "continued"})
                yield run

    def _telling_of_refusal(
        self, options: Options, run_id: str | None = None
    ) -> contextlib.AbstractContextManager[None]:
        pipeline = self.plan.pipeline
        known = {"run_id": run_id, "partition": partition_of(pipeline, options)}
        return telling_of_refusal(self.project, pipeline.name, unless=options.preview, **known)

    def _describe_leg(self, record: RunRecord) -> None:
        record.outline, record.collector = self.services.secrets.mask(record.outline), self._collector
        record.replaced = sorted({*record.replaced, *self.replaced_providers})

    def _read_from(self, assets: AssetReader, options: Options) -> None:
        assets.replaced = self.replaced_providers
        assets.partition = partition_of(self.plan.pipeline, options)
        assets.check(needed_part(self.project, self.plan, options))
        self.services.kept["load_asset"] = assets

    def _repeated(self, instance: dg.DagsterInstance, dagster_run: dg.DagsterRun) -> dg.DagsterRun | None:
        """The run that this one re-executes. Going on from a failure passes over such tries as never began."""
        parent = instance.get_run_by_id(dagster_run.parent_run_id) if dagster_run.parent_run_id else None
        is_second_try = parent and parent.tags.get(_FROM_FAILURE) == dagster_run.tags.get(_FROM_FAILURE) == "true"
        if parent and is_second_try and not self.storage.journal.leg(parent.run_id):
            return self._repeated(instance, parent) or parent
        return parent

    def _override(self, options: Options) -> None:
        """A job that Dagster loaded was made from the files alone. A host has built its job with the overrides."""
        if not self.host and options.overrides != self._overrides:
            self.project, self.plan = planned(self.project, self.plan.pipeline.name, options)
            self._overrides = options.overrides

    def _tag(self, instance: dg.DagsterInstance, dagster_run: dg.DagsterRun) -> None:
        wanted = {tags.RUN: self.run.id, tags.PARTIAL: str(self.run.options.is_partial or self.is_selection).lower()}
        if not self.run.options.is_rehearsal and (partition := partition_of(self.plan.pipeline, self.run.options)):
            wanted[tags.PARTITION] = partition
        if tags.STATUS in dagster_run.tags:
            # A re-execution inherits the tag.
            wanted[tags.STATUS] = "running"
        if not wanted.items() <= dagster_run.tags.items():
            instance.add_run_tags(dagster_run.run_id, wanted)

    def _resume_for(self, dagster_run: dg.DagsterRun, parent: dg.DagsterRun | None) -> Resume | None:
        """A re-execution that goes on with no run takes the options of the run that it repeats."""
        journal = self.storage.journal
        leg = parent and journal.leg(parent.run_id)
        inherited = parent and parent.run_config.get("resume") == dagster_run.run_config.get("resume")
        # An answer or a `from_step` holds only once. If the parent never began, `leg` tells whether it is still due.
        from_failure = dagster_run.tags.get(_FROM_FAILURE) == "true"
        is_plain = self.resume == Resume(self.resume.run) if self.resume else False
        if self.resume and (
            not inherited or (not leg and (self.resume.leg is not None or (is_plain and from_failure)))
        ):
            return self.resume
        if self.resume:
            self.options = Options(**journal.find_run(self.resume.run, previews=True).options)
        if not leg:
            return None
        run = journal.run(leg[0])
        # Dagster stores config with its keys sorted, which would change each prompt that shows a mapping.
        same = {name: value for name, value in run.options["inputs"].items() if self.options.inputs.get(name) == value}
        self.options = replace(self.options, inputs={**self.options.inputs, **same})
        if self.options.overrides == run.options.get("overrides"):
            self.options = replace(self.options, overrides=run.options["overrides"])
        goes_on = from_failure and run.status != "succeeded" and not run.preview
        return Resume(run.id, run.leg) if goes_on else None
