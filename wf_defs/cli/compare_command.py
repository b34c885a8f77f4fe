"""`wf compare`."""

import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from dataclasses import replace

import click

from wf_defs.cli.options import input_option, json_option, pipeline_argument
from wf_defs.cli.printing import count, percent, price, print_json, print_table, say
from wf_defs.cli.progress import Display
from wf_defs.cli.running import open_project
from wf_defs.cli.summary import describe_usage
from wf_defs.engine.runs.result import Result
from wf_defs.engine.runs.storage import open_storage
from wf_defs.execution.launch import start
from wf_defs.review import comparisons
from wf_defs.review.comparisons import finding
from wf_defs.review.trials import Comparison, variants
from wf_defs.spec.inputs import parse_inputs
from wf_defs.spec.project import Project
from wf_resources.errors import UsageError
from wf_resources.journal.records import Usage
from wf_resources.scoring import spelling
from wf_resources.values import Json, shortened


@click.command("compare")
@pipeline_argument
@click.option("--vary", multiple=True, required=True, metavar="STEP.KEY=VALUE", help="A value to try. Repeat it.")
@click.option("--sample", type=click.IntRange(1), metavar="N", help="Try N rows from all over the list.")
@input_option
@click.option("--yes", "-y", is_flag=True, help="At a terminal, do not ask before paying.")
@click.option("--check", is_flag=True, help="Exit with 1 if a trial is worse than the first by more than chance.")
@json_option
def command(
    pipeline: str,
    vary: tuple[str, ...],
    sample: int | None,
    given: dict[str, str],
    yes: bool,
    check: bool,
    as_json: bool,
) -> None:
    """Make a trial run for each value, or each combination of several keys' values, and score them all."""
    project = open_project()
    mask = project.secrets().mask_text
    texts = {name: mask(text) for name, text in given.items()}
    inputs = parse_inputs(project.pipeline(pipeline), texts)
    comparison = Comparison(project, pipeline, variants(map(mask, vary)), inputs, sample)
    trials, canceled = [], False
    with redirect_stdout(sys.stderr):
        if _estimate(project, comparison) and not yes and sys.stdin.isatty() and sys.stderr.isatty():
            click.confirm("Go on?", default=True, abort=True, err=True)
        for number, options in enumerate(comparison.options, 1):
            say(f"\nTrial {number} of {len(comparison.options)}: {_named(options.overrides)}")
            with Display(live=sys.stderr.isatty()).showing() as display:
                run_id = start(project, comparison.pipeline, options, display)
            trials.append(comparison.trial(run_id))
            with open_storage(project.root) as storage:
                if canceled := storage.journal.run(run_id).status == "canceled":
                    break
        say()
    comparisons.keep(project.root, comparison.pipeline, trials)
    if as_json:
        print_json(trials)
    else:
        _print_trials(trials)
    for number, trial in enumerate(trials, 1):
        if trial["error"]:
            say(f"Trial {number} has no score. {trial['error']}", sys.stderr)
        elif check and comparisons.fails_check(trial):
            say(f"Trial {number} fails the check: {comparisons.finding(trial)}.", sys.stderr)
    has_failed = any(trial["error"] or (check and comparisons.fails_check(trial)) for trial in trials)
    sys.exit(130 if canceled else int(has_failed))


def _estimate(project: Project, comparison: Comparison) -> bool:
    """Says what a preview of each trial finds, and returns whether there is anything to agree to."""
    total = Usage()
    warnings: dict[str, None] = {}
    for options in comparison.options:
        run_id = start(project, comparison.pipeline, replace(options, preview=True))
        with open_storage(project.root) as storage:
            result = Result(storage, storage.journal.run(run_id))
        if result.run.status == "canceled":
            raise click.Abort
        for error in result.errors:
            if error["step"] != comparison.step or comparison.by_corrections:
                where = f'Step "{error["step"]}": ' * bool(error["step"])
                raise UsageError(
                    f"Nothing was run, since {_named(options.overrides)} would fail. {where}{error['message']}"
                )
        total.add(result.usage())
        warnings.update({f"{each['step']}: {each['message']}": None for each in result.warnings if each["step"]})
    for warning in warnings:
        say(f"Warning in {warning}")
    if comparison.acting:
        say(f"Each trial runs the code or tools of these steps for real: {', '.join(comparison.acting)}.")
    unpriced = " Calls to a model with no `price` are not in the cost." * bool(total.unpriced_calls)
    say(f"Estimate for {count(len(comparison.options), 'trial')}: {describe_usage(total)}.{unpriced}")
    return bool(total.cost_usd or total.unpriced_calls or comparison.acting)


def _named(overrides: dict[str, Json]) -> str:
    return ", ".join(f"{target}={' '.join(shortened(value, 60).split())}" for target, value in overrides.items())


def _print_trials(trials: Sequence[dict[str, Json]]) -> None:
    first = next((trial for trial in trials if trial["accuracy"] is not None), None)
    lines = [
        [
            trial["run_id"][:8],
            *map(spelling, trial["set"].values()),
            percent(trial["accuracy"]),
            "" if trial["accuracy"] is None else f"{trial['low']:.0%}–{trial['high']:.0%}",
            price(trial["cost_usd"], trial["unpriced_calls"]),
            "" if trial is first or trial["better"] is None else f"+{trial['better']:,} -{trial['worse']:,}",
            "" if trial is first else finding(trial),
        ]
        for trial in trials
    ]
    print_table(["RUN", *trials[0]["set"], "ACCURACY", "95%", "COST", "ROWS", "AGAINST THE FIRST"], lines)
    if first:
        rows = count(first["count"], "row")
        say(f"Scored on {rows}. The cost is that of a trial with nothing reused. `wf view` plots them.")
