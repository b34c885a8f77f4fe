"""What stands in for a pipeline that has mistakes, so that they show wherever it would have."""

import re
import textwrap

import dagster as dg

from wf_defs.compiler.job import unique_name
from wf_defs.engine.runs.notify import tell_of_failure
from wf_defs.execution import tags
from wf_defs.execution.executor import PlainFailure
from wf_defs.spec.project import Project
from wf_resources.values import digest

_WIDTH = 90


def broken_job(project: Project, name: str, mistakes: str) -> dg.JobDefinition:
    @dg.op(name=unique_name(name, "has_mistakes"), description=_description(mistakes))
    def has_mistakes() -> None:
        tell_of_failure(project, name, mistakes)
        raise PlainFailure(_wrapped(mistakes))

    return dg.GraphDefinition(unique_name(name), node_defs=[has_mistakes]).to_job(
        name=name,
        description=_description(mistakes),
        config=dg.ConfigMapping(lambda _: {}, dg.Permissive()),
        executor_def=dg.in_process_executor,
        tags={tags.STATUS: "broken"},
        run_tags={},
    )


def broken_sensor(job: dg.JobDefinition, mistakes: str) -> dg.SensorDefinition:
    """Dagster's list of jobs shows only how their runs ended, so it starts one, which fails."""

    def tick(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        if context.cursor != digest(mistakes):
            return dg.SensorResult([dg.RunRequest(tags={tags.PARTIAL: "true"})], cursor=digest(mistakes))
        return dg.SensorResult(skip_reason=f"{job.name} cannot run, and its triggers are off.\n{_wrapped(mistakes)}")

    return dg.SensorDefinition(
        name=f"{job.name}__has_mistakes",
        description=_description(mistakes),
        job=job,
        evaluation_fn=tick,
        minimum_interval_seconds=60,
        default_status=dg.DefaultSensorStatus.RUNNING,
    )


def broken_assets(project: Project, name: str, job: str, mistakes: str) -> list[dg.AssetSpec]:
    """These keep a team's asset that takes one of the steps from breaking its whole code location."""
    draft = project.draft(name)
    steps = [step for step in (draft.places if draft else ()) if re.fullmatch(r"\w+", step, re.ASCII)]
    return [dg.AssetSpec([name, step], description=_description(mistakes), group_name=job) for step in steps]


def _description(mistakes: str) -> str:
    heading = "⚠ CANNOT RUN. This pipeline has mistakes, and its triggers are off. Fix them, then reload."
    return f"{heading}\n\n{textwrap.indent(_wrapped(mistakes), '    ')}"


def _wrapped(mistakes: str) -> str:
    lines = mistakes.splitlines()
    return "\n".join(textwrap.fill(line, _WIDTH, subsequent_indent="  ", break_on_hyphens=False) for line in lines)
