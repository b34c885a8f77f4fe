"""Starts or resumes a run in this process. Dagster is imported only once the request is known to be sound."""

import uuid
from dataclasses import replace
from typing import TYPE_CHECKING

from wf_defs.engine.plans.plan import Plan
from wf_defs.engine.runs.notify import telling_of_refusal
from wf_defs.engine.runs.options import Options, Resume
from wf_defs.engine.runs.preflight import check_environment
from wf_defs.engine.runs.resuming import check_resume, kept_inputs
from wf_defs.engine.runs.storage import open_storage
from wf_defs.execution.admission import admit, needed_part, planned
from wf_defs.spec.inputs import resolve_inputs
from wf_defs.spec.pipeline import partition_of
from wf_defs.spec.project import Project
from wf_resources.errors import StorageError
from wf_resources.journal.records import RunRecord
from wf_resources.secrets import Secrets

if TYPE_CHECKING:
    from wf_defs.engine.runs.leg import Listener


def start(
    project: Project,
    name: str,
    options: Options,
    listener: "Listener | None" = None,
    *,
    verbose: bool = False,
    detach: bool = False,
) -> str:
    """Runs a pipeline to its end, and returns the run's id. Raises UsageError if nothing can run."""
    secrets = project.secrets()
    partition = partition_of(draft.pipeline, options.inputs) if (draft := project.draft(name)) else None
    with telling_of_refusal(project, name, unless=options.preview, partition=partition):
        project, plan = planned(project, name, options)
        admit(project, plan, options, secrets)
    return _execute(project, plan, secrets, options, None, listener, verbose, detach)


def resume(
    project: Project,
    request: Resume,
    listener: "Listener | None" = None,
    *,
    verbose: bool = False,
    detach: bool = False,
) -> str:
    with open_storage(project.root) as storage:
        run = storage.journal.find_run(request.run, previews=False)
        project, plan = planned(project, run.pipeline, Options(**run.options))
        request = replace(request, run=run.id, leg=run.leg)
        check_resume(storage.journal, plan, run, request)
    options, secrets = replace(Options(**run.options), inputs=kept_inputs(plan, run)), project.secrets()
    with telling_of_refusal(project, run.pipeline, run_id=run.id, partition=run.partition):
        resolve_inputs(plan.pipeline, options.inputs)
        check_environment(project, needed_part(project, plan, options), secrets)
    return _execute(project, plan, secrets, options, (run, request), listener, verbose, detach)


def _execute(
    project: Project,
    plan: Plan,
    secrets: Secrets,
    options: Options,
    resumed: tuple[RunRecord, Resume] | None,
    listener: "Listener | None",
    verbose: bool,
    detach: bool,
) -> str:
    from wf_defs.compiler.job import build_job
    from wf_defs.compiler.run_config import write_request
    from wf_defs.execution import tags
    from wf_defs.execution.executor import execute_here
    from wf_defs.execution.instance import open_instance
    from wf_defs.execution.reaper import journal_mark
    from wf_defs.execution.session import Launcher

    earlier, request = resumed or (None, None)
    launcher, dagster_run_id = Launcher(secrets, listener, verbose, detach), str(uuid.uuid4())
    run_id = earlier.id if earlier else dagster_run_id
    with open_instance(project.root) as instance:
        execute_here(
            build_job(project, plan, secrets, launcher),
            instance,
            run_id=dagster_run_id,
            config=secrets.mask(write_request(options, request)),
            run_tags={
                tags.RUN: run_id,
                tags.PARTIAL: str(options.is_partial).lower(),
                tags.JOURNAL: journal_mark(dagster_run_id, project.root),
            },
            parent=instance.get_run_by_id(earlier.dagster_run_id) if earlier else None,
        )
        if launcher.error:
            raise launcher.error
        if not launcher.began:
            events = [entry.dagster_event for entry in instance.all_logs(dagster_run_id) if entry.dagster_event]
            errors = [error for event in events if (error := getattr(event.event_specific_data, "error", None))]
            causes = " ".join((error.cause or error).message.strip() for error in errors[:1])
            raise StorageError(secrets.mask_text(f"Dagster could not start the run. {causes}"))
    return run_id
