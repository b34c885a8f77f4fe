"""`wf run`."""

import click

from wf_defs.cli.completion import complete_pipeline
from wf_defs.cli.running import detach_option, follow, json_option, open_project, verbose_option


@click.command("run")
@click.argument("pipeline", shell_complete=complete_pipeline)
@click.option("--input", "-i", "given", multiple=True, metavar="NAME=VALUE", help="An input of the pipeline.")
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
    given: tuple[str, ...],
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
    if not all("=" in pair for pair in given):
        raise click.BadParameter("write each input as NAME=VALUE.", param_hint="-i")
    project = open_project()
    from wf_defs.engine.runs.notify import telling_of_refusal
    from wf_defs.engine.runs.options import Options
    from wf_defs.execution.launch import start
    from wf_defs.spec.inputs import parse_inputs
    from wf_defs.spec.overrides import parse_overrides

    secrets = project.secrets()
    texts = {name: secrets.mask_text(text) for name, _, text in (pair.partition("=") for pair in given)}
    with telling_of_refusal(project, pipeline, unless=preview):
        inputs = parse_inputs(project.pipeline(pipeline), texts)
    overrides = parse_overrides(map(secrets.mask_text, changes))
    options = Options(inputs, preview, fresh, limit, continue_on_error, sample, list(only), overrides)
    follow(
        project,
        lambda display: start(project, pipeline, options, display, verbose=verbose, detach=detach),
        as_json,
        verbose,
    )
