"""`cron`: a schedule whose runs do not overlap."""

from collections.abc import Iterator
from datetime import UTC, datetime

import dagster as dg

from wf_defs.compiler.triggers.common import TRIGGER_TAG, inputs_of, runs_going_on, trigger_name
from wf_defs.execution.tags import RUN
from wf_defs.spec.pipeline import CronTrigger, Pipeline


def cron_schedule(trigger: CronTrigger, job: dg.JobDefinition, pipeline: Pipeline) -> dg.ScheduleDefinition:
    """With partitions, a tick fills the last complete period and its `lookback`, or each of the `values`."""
    name = trigger_name(job, "cron", trigger)

    def tick(context: dg.ScheduleEvaluationContext) -> Iterator[dg.RunRequest | dg.SkipReason]:
        due, tags = _due(context), {TRIGGER_TAG: name}
        inputs, partitions = inputs_of(trigger, due), pipeline.partitions
        if _last_run_goes_on(context.instance, job, name):
            yield dg.SkipReason("The run of an earlier tick is still going on.")
        elif not (partitions and job.partitions_def):
            yield dg.RunRequest(run_config={"inputs": inputs}, tags=tags)
        elif own := inputs.get(partitions.input):
            # It may name a period that has not ended, which Dagster refuses as a partition's key.
            for key in [*partitions.before(own, trigger.lookback), own]:
                yield dg.RunRequest(f"{due.isoformat()} {key}", {"inputs": {**inputs, partitions.input: key}}, tags)
        elif keys := job.partitions_def.get_partition_keys(current_time=due):
            for key in keys if partitions.values else keys[-1 - trigger.lookback :]:
                config = {"inputs": {**inputs, partitions.input: key}}
                yield dg.RunRequest(f"{due.isoformat()} {key}", config, tags, partition_key=key)
        else:
            yield dg.SkipReason("No partition is complete yet.")

    return dg.ScheduleDefinition(
        name=name,
        description=f"Starts {job.name}, unless the last tick's run is still going on.",
        job=job,
        cron_schedule=" ".join(trigger.cron.split()),
        execution_timezone=trigger.timezone,
        execution_fn=tick,
        default_status=dg.DefaultScheduleStatus.RUNNING,
    )


def _due(context: dg.ScheduleEvaluationContext) -> datetime:
    """A tick that is tried out by hand may have no time."""
    try:
        return context.scheduled_execution_time
    except Exception:  # Dagster's class for this is not public.
        return datetime.now(UTC)


def _last_run_goes_on(instance: dg.DagsterInstance, job: dg.JobDefinition, name: str) -> bool:
    tags = {TRIGGER_TAG: name}
    if runs_going_on(instance, job, tags):
        return True
    # A resume or an approval is another Dagster run, which has only wf's run id in common with the tick's.
    last = instance.get_runs(dg.RunsFilter(job_name=job.name, tags=tags), limit=1)
    run_id = last[0].tags.get(RUN) if last else None
    return bool(run_id and runs_going_on(instance, None, {RUN: run_id}))
