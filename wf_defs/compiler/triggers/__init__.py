"""A pipeline's `triggers`, as Dagster schedules and sensors."""

from collections.abc import Mapping

import dagster as dg

from wf_defs.compiler.triggers.after import after_sensor
from wf_defs.compiler.triggers.batches import batch_sensor
from wf_defs.compiler.triggers.cron import cron_schedule
from wf_defs.compiler.triggers.files import files_sensor
from wf_defs.engine.plans.plan import Plan
from wf_defs.spec.pipeline import AfterTrigger, CronTrigger, FilesTrigger
from wf_defs.spec.project import Project
from wf_defs.spec.steps import PromptStep


def trigger_definitions(
    project: Project, jobs: Mapping[str, dg.JobDefinition]
) -> tuple[list[dg.ScheduleDefinition], list[dg.SensorDefinition]]:
    """`jobs` maps the name of each sound pipeline to its job."""
    schedules, sensors = [], []
    for name, job in jobs.items():
        pipeline = project.pipeline(name)
        triggers = pipeline.triggers
        schedules += [cron_schedule(each, job, pipeline) for each in triggers if isinstance(each, CronTrigger)]
        sensors += [after_sensor(each, job) for each in triggers if isinstance(each, AfterTrigger)]
        if watched := [each for each in triggers if isinstance(each, FilesTrigger)]:
            sensors.append(files_sensor(watched, job, project.root))
        if any(isinstance(step, PromptStep) and step.batch for step in Plan(pipeline, project.pipeline).steps.values()):
            sensors.append(batch_sensor(project, name, job))
    # A trigger that is written twice has one name, and counts once.
    return list({each.name: each for each in schedules}.values()), list({each.name: each for each in sensors}.values())
