"""Tells Dagster of runs whose process died, which it would otherwise show as started for ever."""

import contextlib
import socket
import time
from pathlib import Path

import dagster as dg

from wf_defs.engine.runs.notify import tell_of_failure
from wf_defs.engine.runs.storage import open_storage
from wf_defs.execution import tags
from wf_defs.spec.project import Project
from wf_resources.journal import Journal
from wf_resources.values import digest

_UNENDED = [dg.DagsterRunStatus.NOT_STARTED, dg.DagsterRunStatus.STARTED, dg.DagsterRunStatus.CANCELING]
_GRACE_S = 60
"""How long a live process may take from Dagster's start of a run to wf's, and from wf's end to Dagster's."""


def project_id(root: Path) -> str:
    return digest(str(root))[:8]


def journal_mark(dagster_run_id: str, root: Path) -> str:
    """It names the run too, since a re-execution inherits the tag and may be launched anywhere."""
    return digest([dagster_run_id, socket.gethostname(), str(root)])[:12]


def reap(instance: dg.DagsterInstance, root: Path, journal: Journal | None = None) -> int:
    """Returns how many runs it closed."""
    unended = instance.get_run_records(dg.RunsFilter(statuses=_UNENDED))
    closed = 0
    with contextlib.ExitStack() as stack:
        for record in unended:
            journal = journal or stack.enter_context(open_storage(root)).journal
            if _is_dead(journal, root, record):
                run = record.dagster_run
                instance.add_run_tags(run.run_id, {tags.STATUS: "interrupted"})
                instance.report_run_failed(run, f"The run's process died. `wf resume {run.run_id[:8]}` goes on.")
                if instance.event_log_storage.supports_global_concurrency_limits:
                    instance.event_log_storage.free_concurrency_slots_for_run(run.run_id)
                closed += 1
                _tell_of_death(root, journal, run)
    return closed


def _tell_of_death(root: Path, journal: Journal, dagster_run: dg.DagsterRun) -> None:
    leg = journal.leg(dagster_run.run_id)
    if not leg:
        tell_of_failure(Project(root), dagster_run.job_name, "Its process died.")
    elif (run := journal.run(leg[0])).status == "interrupted" and not run.preview:
        error = f"Its process died. `wf resume {run.id[:8]}` goes on."
        tell_of_failure(Project(root), run.pipeline, error, run_id=run.id, partition=run.partition)


def reaper_sensor(root: Path) -> dg.SensorDefinition:
    # Two projects may be merged into one code location.
    name = f"wf_interrupted_runs_{project_id(root)}"

    @dg.sensor(name=name, default_status=dg.DefaultSensorStatus.RUNNING, minimum_interval_seconds=15)
    def close_interrupted_runs(context: dg.SensorEvaluationContext) -> dg.SkipReason:
        """Marks a run as failed once its process has died."""
        _forget_inherited_waits(context.instance)
        return dg.SkipReason(f"Closed {reap(context.instance, root)} runs.")

    return close_interrupted_runs


def _forget_inherited_waits(instance: dg.DagsterInstance) -> None:
    """A re-execution inherits the tag of a waiting run, and keeps it if it ends before wf has seen it."""
    ended = [dg.DagsterRunStatus.CANCELED, dg.DagsterRunStatus.FAILURE]
    for run in instance.get_runs(dg.RunsFilter(statuses=ended, tags={tags.STATUS: "waiting"})):
        if (
            run.parent_run_id
            and not instance.get_records_for_run(
                run.run_id, of_type=dg.DagsterEventType.RESOURCE_INIT_SUCCESS, limit=1
            ).records
        ):
            status = "canceled" if run.status == dg.DagsterRunStatus.CANCELED else "failed"
            instance.add_run_tags(run.run_id, {tags.STATUS: status})


def _is_dead(journal: Journal, root: Path, record: dg.RunRecord) -> bool:
    dagster_run, now = record.dagster_run, time.time()
    leg = journal.leg(dagster_run.run_id)
    if leg is None:
        # It died before its leg began, if that leg would be in this journal. A container may have one of its own.
        is_ours = journal.is_shared and dagster_run.tags.get(tags.PROJECT) == project_id(root)
        is_ours |= dagster_run.tags.get(tags.JOURNAL) == journal_mark(dagster_run.run_id, root)
        return is_ours and now - record.update_timestamp.timestamp() > _GRACE_S
    run_id, ended = leg
    if ended:
        return now - ended > _GRACE_S
    run = journal.run(run_id)
    return run.status == "interrupted" or run.dagster_run_id != dagster_run.run_id
