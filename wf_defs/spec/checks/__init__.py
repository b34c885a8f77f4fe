"""Finds what is wrong with a pipeline, short of running it. A false alarm blocks a run, so doubt means silence."""

from collections.abc import Mapping

from wf_defs.spec.checks.catalog import Catalog
from wf_defs.spec.checks.data_files import DataFiles
from wf_defs.spec.checks.flow import DataFlow
from wf_defs.spec.checks.pipeline_rules import pipeline_problems
from wf_defs.spec.checks.step_rules import step_problems
from wf_defs.spec.loading.document import Mistake
from wf_defs.spec.loading.pipeline import Draft
from wf_defs.spec.steps import PromptStep, all_steps
from wf_resources.values import Json


def check_pipeline(
    project: Catalog, draft: Draft, inputs: Mapping[str, Json] | None, *, reads_files: bool
) -> list[Mistake]:
    """Gives the pipeline's mistakes, with those that loading found. A mistake may be listed more than once."""
    document = draft.document
    found = [document.mistake(where, problem) for where, problem in pipeline_problems(draft, project)]
    files = DataFiles(project, draft, inputs)
    for step in all_steps(draft.pipeline.steps):
        for where, problem in step_problems(step, draft, project):
            found.append(document.mistake((*draft.places[step.id], *where), f'step "{step.id}": {problem}'))
        if reads_files and isinstance(step, PromptStep):
            files.look_for_attached(step)
    flow = DataFlow(project, draft, files if reads_files else None)
    return [*document.mistakes, *found, *flow.mistakes, *files.mistakes]
