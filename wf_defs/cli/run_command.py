"""`wf run`."""

from dataclasses import replace
from functools import partial

import click

from wf_defs.cli.options import detach_option, input_option, json_option, pipeline_argument, verbose_option
from wf_defs.cli.running import follow, open_project
from wf_defs.engine.runs.notify import telling_of_refusal
from wf_defs.engine.runs.options import Options
from wf_defs.execution.launch import start
from wf_defs.spec.inputs import parse_inputs
from wf_defs.spec.overrides import parse_overrides
from wf_defs.spec.pipeline import Pipeline


@click.command("run")
@pipeline_argument
@input_option
@click.option("--partitions", metavar="FIRST..LAST", help="Make a run for each of these partitions, in turn.")
@click.option("--preview", is_flag=True, help="Render the prompts and estimate the cost; call and change nothing.")
@click.option("--fresh", is_flag=True, help="Reuse no answer of an earlier run.")
@click.option("--limit", type=click.IntRange(1), metavar="N", help="Take N items of each for_each; write trial files.")
@click.option(
    "--sample", type=click.IntRange(1), metavar="N", help="Like --limit, with N items from all over the list."
)
@click.option("--only", multiple=True, metavar="STEP", help="Do this step alone; an earlier run gives what it needs.")
@click.option("--set", "changes", multiple=True, metavar="STEP.KEY=VALUE", help="Override a step's key for this run.")
@click.option("--continue-on-error", is_flag=True, help="Go on after a step has failed.")
@detach_option
@json_option
@verbose_option
def command(
    pipeline: str,
    given: dict[str, str],
    partitions: str | None,
    preview: bool,
    fresh: bool,
    limit: int | None,
    sample: int | None,
    only: tuple[str, ...],
    changes: tuple[str, ...],
    continue_on_error: bool,
    detach: bool,
    as_json: bool,
    verbose: bool,
) -> None:
    """Check a pipeline, then run it."""
    project = open_project()
    secrets = project.secrets()
    texts = {name: secrets.mask_text(text) for name, text in given.items()}
    overrides = parse_overrides(map(secrets.mask_text, changes))
    with telling_of_refusal(project, pipeline, unless=preview):
        spec = project.pipeline(pipeline)
        all_texts = [texts] if partitions is None else _for_partitions(spec, texts, partitions)
        all_inputs = [parse_inputs(spec, each) for each in all_texts]
    options = Options({}, preview, fresh, limit, continue_on_error, sample, list(only), overrides)
    launch = partial(start, project, pipeline, verbose=verbose, detach=detach)
    launches = [partial(launch, replace(options, inputs=inputs)) for inputs in all_inputs]
    follow(project, launches, as_json, verbose, as_list=partitions is not None)


def _for_partitions(pipeline: Pipeline, texts: dict[str, str], wanted: str) -> list[dict[str, str]]:
    if not (partitions := pipeline.partitions):
        raise click.BadParameter(f'"{pipeline.name}" has no `partitions`.', param_hint="--partitions")
    if partitions.input in texts:
        raise click.BadParameter(
            f"it fills the input {partitions.input}, so leave that out.", param_hint="--partitions"
        )
    # Dagster writes a range with three dots.
    first, dots, last = wanted.replace("...", "..").partition("..")
    return [
        {**texts, partitions.input: key} for key in partitions.between(first.strip(), (last if dots else first).strip())
    ]
