"""What the kinds of trigger share: names, tags, cursors, and which runs still go on."""

import json
import time
from collections.abc import Callable
from datetime import UTC, datetime

import dagster as dg

from wf_defs.compiler.run_config import with_integers
from wf_defs.execution.tags import RUN
from wf_defs.spec.pipeline import Trigger
from wf_defs.spec.templates import render
from wf_resources.errors import StorageError
from wf_resources.values import Json, digest

TRIGGER_TAG = "wf/trigger"

_POLL_S = 5
_CURSOR_VERSION = 1
_LONGEST_START_S = 15 * 60
# Not NOT_STARTED: a run that could not be submitted stays so for ever.
_GOING_ON = (
    dg.DagsterRunStatus.QUEUED,
    dg.DagsterRunStatus.STARTING,
    dg.DagsterRunStatus.STARTED,
    dg.DagsterRunStatus.CANCELING,
)


def trigger_name(job: dg.JobDefinition, kind: str, trigger: Trigger) -> str:
    """Dagster keeps a trigger's state under its name, so that comes from what it says and not from its position."""
    return f"{job.name}__{kind}_{digest(json.dumps(trigger.model_dump(exclude_defaults=True), sort_keys=True))[:6]}"


def inputs_of(trigger: Trigger, when: datetime | None = None) -> dict[str, Json]:
    """Renders the inputs of a run that is due at that time, or else now."""
    date = (when or datetime.now(UTC)).astimezone(UTC).date().isoformat()
    return with_integers(render(trigger.inputs, {"run": {"date": date}}))


def polling_sensor(
    name: str, description: str, job: dg.JobDefinition, tick: Callable[[dg.SensorEvaluationContext], dg.SensorResult]
) -> dg.SensorDefinition:
    return dg.SensorDefinition(
        name=name,
        description=description,
        job=job,
        evaluation_fn=tick,
        minimum_interval_seconds=_POLL_S,
        default_status=dg.DefaultSensorStatus.RUNNING,
    )


def runs_going_on(instance: dg.DagsterInstance, job: dg.JobDefinition | None, tags: dict[str, str]) -> int:
    records = instance.get_run_records(dg.RunsFilter(job_name=job.name if job else None, statuses=_GOING_ON, tags=tags))
    return sum(not _died_at_launch(record) for record in records)


def _died_at_launch(record: dg.RunRecord) -> bool:
    """The reaper closes only runs that the journal knows, and this one never got that far."""
    run = record.dagster_run
    is_launching = run.status != dg.DagsterRunStatus.QUEUED and RUN not in run.tags
    return is_launching and time.time() - record.update_timestamp.timestamp() > _LONGEST_START_S


def read_cursor(context: dg.SensorEvaluationContext) -> dict[str, Json]:
    if not context.cursor:
        return {}
    cursor: dict[str, Json] = json.loads(context.cursor)
    if cursor["version"] > _CURSOR_VERSION:
        raise StorageError(
            f"The sensor's cursor has format version {cursor['version']}, "
            f"and this wf reads up to version {_CURSOR_VERSION}. Upgrade wf."
        )
    return cursor


def cursor_of(**state: Json) -> str:
    return json.dumps({"version": _CURSOR_VERSION, **state})
