"""`after`: a sensor on the ends of another pipeline's runs.

Dagster's run status sensor starts one run a tick, so it would fall ever further behind a busy file trigger. It also
passes over runs with no code location, such as those of `dagster job execute`.
"""

import time
from typing import Any

import dagster as dg

from wf_defs.compiler.triggers.common import (
    TRIGGER_TAG,
    cursor_of,
    inputs_of,
    polling_sensor,
    read_cursor,
    trigger_name,
)
from wf_defs.execution import tags
from wf_defs.spec.pipeline import AfterTrigger, job_name

_ENDS_A_TICK = 100
_ENDS: Any = (dg.DagsterEventType.RUN_SUCCESS, dg.DagsterEventType.RUN_FAILURE, dg.DagsterEventType.RUN_CANCELED)
_STATUSES = {"succeeded": dg.DagsterRunStatus.SUCCESS, "failed": dg.DagsterRunStatus.FAILURE}


def after_sensor(trigger: AfterTrigger, job: dg.JobDefinition) -> dg.SensorDefinition:
    followed = tags.dagster_name(job_name(trigger.after))
    name = trigger_name(job, f"after_{followed}", trigger)
    loaded = time.time()

    def is_followed(run: dg.DagsterRun) -> bool:
        # A run of assets may hold several pipelines, so its status and other tags need not be about this one.
        if tags.whole_run(followed, trigger.status, run.run_id) in run.tags.items():
            return True
        is_of_job = run.job_name in (followed, tags.answer_job(followed))
        return is_of_job and run.status == _STATUSES[trigger.status] and _counts(run)

    def tick(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        cursor = read_cursor(context)
        event, since = cursor.get("event"), cursor.get("time", loaded)
        ends = _ends_after(context.instance, event, since)
        runs = []
        if ends:
            event, since = ends[-1].storage_id, ends[-1].timestamp
            ended = context.instance.get_runs(dg.RunsFilter(run_ids=[end.run_id for end in ends]), ascending=True)
            runs = [run for run in ended if is_followed(run) and _is_ours(run, context)]
        requests = [
            dg.RunRequest(
                run_key=run.run_id,
                run_config={"inputs": inputs_of(trigger)},
                tags={TRIGGER_TAG: name, "wf/after": run.tags.get(tags.RUN, run.run_id)},
            )
            for run in runs
        ]
        idle = None if requests else f"No further run of {trigger.after} has {trigger.status}."
        return dg.SensorResult(requests, skip_reason=idle, cursor=cursor_of(event=event, time=since))

    return polling_sensor(
        name, f"Starts {job.name} when a whole run of {trigger.after} has {trigger.status}.", job, tick
    )


def _ends_after(instance: dg.DagsterInstance, event: int | None, since: float) -> list[dg.EventLogRecord]:
    """Event ids give the exact order. SQLite hands them out again once runs are deleted; then the time must do."""

    def ends(**which: Any) -> list[dg.EventLogRecord]:
        filters = (dg.RunStatusChangeRecordsFilter(kind, **which) for kind in _ENDS)
        pages = (instance.fetch_run_status_changes(each, _ENDS_A_TICK, ascending=True) for each in filters)
        return sorted((end for page in pages for end in page.records), key=lambda end: end.storage_id)[:_ENDS_A_TICK]

    is_known = event and any(last.timestamp == since for last in ends(storage_ids=[event]))
    return ends(after_storage_id=event) if is_known else ends(after_timestamp=since)


def _is_ours(run: dg.DagsterRun, context: dg.SensorEvaluationContext) -> bool:
    """A job of the same name in another code location is another job."""
    origin, own = run.remote_job_origin, context.code_location_origin
    return origin is None or origin.location_name in (tags.LOCATION, own and own.location_name)


def _counts(run: dg.DagsterRun) -> bool:
    status = run.tags.get(tags.STATUS)
    # Whoever launched a run by hand has seen its refusal, as of a link that was opened twice.
    is_idle = status in ("canceled", "waiting") or (status == "refused" and TRIGGER_TAG not in run.tags)
    return run.tags.get(tags.PARTIAL) != "true" and not is_idle
