"""A whole project as Dagster definitions."""

import re
from collections.abc import Mapping
from pathlib import Path

import dagster as dg

from wf_defs.compiler.broken import broken_assets, broken_job, broken_sensor
from wf_defs.compiler.job import answer_job, build_job
from wf_defs.compiler.multi_asset import pipeline_assets
from wf_defs.compiler.resources import ProjectResources
from wf_defs.compiler.triggers import trigger_definitions
from wf_defs.engine.plans.plan import Plan
from wf_defs.execution.reaper import reaper_sensor
from wf_defs.execution.tags import dagster_name
from wf_defs.spec.project import load_project
from wf_resources.errors import UsageError
from wf_resources.storage.state import state_folder


def project_definitions(root: Path, replacements: Mapping[str, object] | None = None) -> dg.Definitions:
    """A pipeline with mistakes breaks only itself: it becomes a job that shows them."""
    project = load_project(root)
    secrets = project.secrets()
    resources = ProjectResources(project, secrets, replacements)
    # Dagster's own commands keep their storage there, and it must be private from the start.
    state_folder(root)
    jobs, answering, mistakes = {}, [], {}
    assets: list[dg.AssetsDefinition | dg.AssetSpec] = []
    for name in project.names():
        try:
            plan = Plan(project.pipeline(name), project.pipeline)
            job = build_job(project, plan, secrets, resources=resources)
            assets += pipeline_assets(resources, plan, job.name, secrets)
        except (UsageError, dg.DagsterError) as error:
            mistakes[name] = secrets.mask_text(str(error))
        else:
            jobs[name] = job
            answering += [answer_job(job)] if any(step.kind == "approve" for step in plan.steps.values()) else []
    schedules, sensors = trigger_definitions(project, jobs)
    by_name = {job.name: job for job in (*answering, *jobs.values())}
    for name, message in mistakes.items():
        job_name = dagster_name(re.sub(r"\W", "_", name, flags=re.ASCII))
        while job_name in by_name:
            job_name += "_"
        by_name[job_name] = broken_job(project, job_name, message)
        sensors.append(broken_sensor(by_name[job_name], message))
        stand_ins = broken_assets(project, name, job_name, message)
        assets += [spec.with_io_manager_key(resources.io_manager_key) for spec in stand_ins]
    return dg.Definitions(
        jobs=by_name.values(),
        assets=assets,
        schedules=schedules,
        sensors=[*sensors, reaper_sensor(root)],
        resources={resources.shared_key(key): value for key, value in resources.definitions.items()},
    )
