"""A whole project as Dagster definitions."""

import re
from pathlib import Path

import dagster as dg

from wf_defs.compiler.assets import asset_definitions
from wf_defs.compiler.job import build_job, dagster_name
from wf_defs.compiler.reaper import reaper_sensor
from wf_defs.compiler.triggers import trigger_definitions
from wf_defs.engine.plan import Plan
from wf_defs.spec.project import load_project
from wf_resources.errors import UsageError
from wf_resources.state import state_folder


def project_definitions(root: Path) -> dg.Definitions:
    """A pipeline with mistakes breaks only itself: it becomes a job that shows them."""
    project = load_project(root)
    # Dagster's own commands keep their storage there, and it must be private from the start.
    state_folder(root)
    jobs, broken, assets = {}, [], []
    for name in project.names():
        try:
            jobs[name] = build_job(project, name)
        except UsageError as error:
            broken.append(_broken_job(name, project.secrets().mask_text(str(error))))
        else:
            assets += asset_definitions(Plan(project.pipeline(name), project.pipeline))
    schedules, sensors = trigger_definitions(project, jobs)
    return dg.Definitions(
        jobs=list({job.name: job for job in (*broken, *jobs.values())}.values()),
        assets=assets,
        schedules=schedules,
        sensors=[*sensors, reaper_sensor(root)],
    )


def _broken_job(name: str, mistakes: str) -> dg.JobDefinition:
    job_name = dagster_name(re.sub(r"\W", "_", name, flags=re.ASCII) or "_")
    indented = "".join(f"    {line}\n" for line in mistakes.splitlines())
    description = f"This pipeline has mistakes. Fix them, then reload.\n\n{indented}"

    @dg.op(name=f"{job_name}__has_mistakes", description=description)
    def has_mistakes() -> None:
        raise dg.Failure(mistakes, allow_retries=False)

    return dg.GraphDefinition(job_name, node_defs=[has_mistakes]).to_job(
        description=description,
        config=dg.ConfigMapping(lambda _: {}, dg.Permissive()),
        executor_def=dg.in_process_executor,
    )
