"""`wf runs`."""

import json
from datetime import datetime

import click

from wf_defs.cli.running import json_option
from wf_defs.cli.speed import skip_garbage_collection
from wf_defs.engine.runs.result import Result
from wf_defs.engine.runs.storage import open_storage
from wf_defs.review.scores import run_line
from wf_defs.spec.loading.root import find_root
from wf_resources.journal.records import RunLine
from wf_resources.journal.times import timestamp
from wf_resources.values import shortened, text_or_json

_LINES = 30
_CHARACTERS = 40


@click.command("runs")
@click.option("--pipeline", "-p", metavar="NAME", help="Only this pipeline's.")
@click.option("--all", "everything", is_flag=True, help=f"Every run, not just the newest {_LINES}.")
@json_option
def command(pipeline: str | None, everything: bool, as_json: bool) -> None:
    """List the runs, newest first, however they were started."""
    skip_garbage_collection()
    with open_storage(find_root()) as storage:
        runs = storage.journal.runs(pipeline)
        for run in runs if as_json or everything else runs[:_LINES]:
            record = storage.journal.run(run["run_id"])
            # A run keeps only the inputs that differ from their defaults.
            run.update(run_line(Result(storage, record)), partition=record.partition, inputs=record.options["inputs"])
    if as_json:
        click.echo(json.dumps(list(map(_as_json, runs))))
    elif runs:
        _print_table(runs if everything else runs[:_LINES])
        if len(runs) > _LINES and not everything:
            click.echo(f"Older runs left out: {len(runs) - _LINES:,}. --all shows them.")
    elif pipeline:
        click.echo(f'No run is of a pipeline "{pipeline}". `wf list` names the pipelines.')
    else:
        click.echo("No runs yet. Start one with `wf run PIPELINE`.")


def _as_json(run: RunLine) -> RunLine:
    return {**run, "started": timestamp(run["started"]), "duration_s": round(run["duration_s"], 3)}


def _print_table(runs: list[RunLine]) -> None:
    from wf_defs.cli.summary import say
    from wf_defs.cli.tables import percent
    from wf_defs.engine.steps.progress import dollars

    width = max(len("PIPELINE"), *(len(run["pipeline"]) for run in runs))
    keys = max(len(run["partition"] or "") for run in runs)

    def last_columns(partition: str, inputs: str) -> str:
        return f"  {partition:{max(keys, len('PARTITION'))}}" * bool(keys) + f"  {inputs}"

    heading = f"{'RUN':8}  {'PIPELINE':{width}}  {'STATUS':19}  {'STARTED':19}  {'TOOK':>8}  {'COST':>10}  ACCURACY"
    click.echo((heading + last_columns("PARTITION", "INPUTS" * any(map(_inputs, runs)))).rstrip())
    for run in runs:
        status = run["status"] + (" (preview)" if run["preview"] else " (trial)" if run["trial"] else "")
        started = datetime.fromtimestamp(run["started"]).isoformat(" ", "seconds")
        took = "" if run["status"] == "running" else f"{run['duration_s']:.1f} s"
        cost = "" if run["cost_usd"] is None else "≥" * bool(run["unpriced_calls"]) + dollars(run["cost_usd"])
        figures = f"{took:>8}  {cost.replace('under ', '<'):>10}  {percent(run['accuracy']):>8}"
        figures += last_columns(run["partition"] or "", _inputs(run))
        say(f"{run['run_id'][:8]}  {run['pipeline']:{width}}  {status:19}  {started}  {figures}".rstrip())


def _inputs(run: RunLine) -> str:
    """On one line, and without the partition's own."""
    others = {name: value for name, value in run["inputs"].items() if value is None or value != run["partition"]}
    texts = {name: text_or_json(value) for name, value in others.items()}
    return " ".join(f"{name}={' '.join(shortened(text, _CHARACTERS).split())}" for name, text in texts.items())
