"""The resource that all ops of a job share: one Dagster run's leg of a wf run."""

import contextlib
from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass, replace

import dagster as dg

from wf_defs.compiler import tags
from wf_defs.compiler.reaper import reap
from wf_defs.engine.conductor import Conductor, Listener
from wf_defs.engine.legs import apply_resume, check_resume, first_leg, next_leg
from wf_defs.engine.options import Options, Resume
from wf_defs.engine.plan import Plan
from wf_defs.engine.preflight import check_environment, check_inputs
from wf_defs.engine.run import Run
from wf_defs.engine.storage import Storage
from wf_defs.spec.project import Project
from wf_defs.steps.base import Services
from wf_resources.errors import WfError
from wf_resources.journal.records import RunRecord, StepRecord

_FROM_FAILURE = "dagster/is_resume_retry"
_RUNS_SEARCHED = 20


@dataclass
class Host:
    """The program that runs a job in its own process, and wants to follow it."""

    listener: Listener | None = None
    verbose: bool = False
    began: bool = False
    error: WfError | None = None
    """What kept the run from starting, or from being recorded."""


@dataclass
class Session:
    project: Project
    plan: Plan
    services: Services
    storage: Storage
    options: Options
    resume: Resume | None
    host: Host | None
    _run: Run | None = None

    @property
    def run(self) -> Run:
        if self._run is None:
            raise dg.Failure("This job needs wf's executor, which `execute_in_process` ignores. Use `run_pipeline`.")
        return self._run

    @contextlib.contextmanager
    def lead(self, instance: dg.DagsterInstance, dagster_run: dg.DagsterRun, *, whole: bool) -> Iterator[Conductor]:
        """Opens the leg, and holds the run's lock until it is over. `whole`: Dagster is to run every op."""
        journal = self.storage.journal
        reap(instance, self.project.root, journal)
        resume = self._resume_for(instance, dagster_run)
        before = journal.find_run(resume.run, previews=True) if resume else None
        if resume and before:
            check_resume(journal, self.plan, before, resume)
        elif not self.host:
            check_inputs(self.project, self.plan, self.options.inputs)
        if not self.options.preview:
            check_environment(self.project, self.plan, self.services.secrets)
        with journal.locks.holding(before.id if before else dagster_run.run_id):
            if resume and before:
                # Another resume may have come and gone since the look above.
                now = replace(journal.run(before.id), status=before.status)
                check_resume(journal, self.plan, now, replace(resume, leg=before.leg))
                record = next_leg(self.plan, deepcopy(before), dagster_run.run_id)
            else:
                options = replace(self.options, inputs=self.services.secrets.mask(self.options.inputs))
                record = first_leg(self.plan, options, dagster_run.run_id)
            record.outline = self.services.secrets.mask(record.outline)
            with self.attach(record) as run:
                if resume and before:
                    apply_resume(run, before, resume)
                if run.budgets:
                    run.budgets.start_from({key: used for key, (_, used) in journal.attempts.totals(run.id).items()})
                journal.begin_leg(record)
                partial = run.options.preview or run.options.limit is not None or not (whole or resume)
                wanted = {tags.RUN: run.id, tags.PARTIAL: str(partial).lower()}
                if not wanted.items() <= dagster_run.tags.items():
                    instance.add_run_tags(dagster_run.run_id, wanted)
                if self.host:
                    self.host.began = True
                yield Conductor(run, self.host.listener if self.host else None)

    @contextlib.contextmanager
    def attach(self, record: RunRecord) -> Iterator[Run]:
        """Lets this process's ops work on the run."""
        self._run = Run(self.plan, self.services, self.storage, record)
        with contextlib.closing(self._run):
            yield self._run

    def waiting_message(self) -> str:
        gates = [record for record in self.run.ledger.records.values() if record.status == "waiting" and record.asked]
        questions = " ".join(f'Step "{gate.name}" asks: {gate.question}' for gate in gates)
        return f"Waiting for approval. {questions} Answer with `wf approve {self.run.id[:8]}`."

    def lenders(self, dagster_run: dg.DagsterRun) -> dict[str, StepRecord]:
        """For a selection of steps: the others' outcomes in the run that is re-executed, or else in recent runs."""
        journal = self.storage.journal
        if parent := dagster_run.parent_run_id and journal.leg(dagster_run.parent_run_id):
            runs = [journal.run(parent[0])]
        else:
            lines = [line for line in journal.runs(self.plan.pipeline.name) if line["run_id"] != self.run.id]
            runs = [journal.run(line["run_id"]) for line in lines[:_RUNS_SEARCHED]]
        options = self.run.options
        for run in runs:
            if (run.preview, run.options["limit"], run.options["inputs"]) == (False, options.limit, options.inputs):
                return {key: record for key, record in journal.steps(run.id).items() if self._can_lend(record, run)}
        return {}

    def _can_lend(self, record: StepRecord, run: RunRecord) -> bool:
        if record.leg == run.leg and record.status == "succeeded":
            return bool(record.artifact and self.storage.artifacts.exists(record.artifact))
        return record.leg == run.leg and record.status == "skipped"

    def _resume_for(self, instance: dg.DagsterInstance, dagster_run: dg.DagsterRun) -> Resume | None:
        parent = instance.get_run_by_id(dagster_run.parent_run_id) if dagster_run.parent_run_id else None
        # A re-execution inherits its parent's config, but an answer or a `from_step` holds only once.
        if self.resume and not (parent and parent.run_config.get("resume") == dagster_run.run_config.get("resume")):
            return self.resume
        leg = parent and dagster_run.tags.get(_FROM_FAILURE) == "true" and self.storage.journal.leg(parent.run_id)
        if leg and (run := self.storage.journal.run(leg[0])).status != "succeeded" and not run.preview:
            return Resume(run.id, run.leg)
        return None
