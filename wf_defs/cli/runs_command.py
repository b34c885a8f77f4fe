"""`wf runs`."""

from datetime import datetime

import click

from wf_defs.cli.options import json_option
from wf_defs.cli.printing import percent, price, print_json, print_table
from wf_defs.engine.runs.storage import open_storage
from wf_defs.review.scores import run_figures
from wf_defs.spec.loading.root import find_root
from wf_resources.journal.records import RunLine
from wf_resources.journal.times import timestamp
from wf_resources.values import pieces, shortened

_LINES = 30
_CHARACTERS = 40
_RUNS_AT_ONCE = 500


@click.command("runs")
@click.option("--pipeline", "-p", metavar="NAME", help="Only this pipeline's.")
@click.option("--all", "everything", is_flag=True, help=f"Every run, not just the newest {_LINES}.")
@json_option
def command(pipeline: str | None, everything: bool, as_json: bool) -> None:
    """List the runs, newest first, however they were started."""
    with open_storage(find_root()) as storage:
        runs = storage.journal.runs(pipeline)
        for some in pieces(runs if as_json or everything else runs[:_LINES], _RUNS_AT_ONCE):
            records = [storage.journal.run(run["run_id"]) for run in some]
            for run, record, figures in zip(some, records, run_figures(storage, records), strict=True):
                # A run keeps only the inputs that differ from their defaults.
                run.update(figures, partition=record.partition, inputs=record.options["inputs"])
    if as_json:
        print_json(list(map(_as_json, runs)))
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
    """A column that no run fills is left out. None is cut, or a preview could pass for a real run."""
    lines = list(map(_cells, runs))
    header = [name for name in lines[0] if any(line[name] for line in lines)]
    print_table(header, [[line[name] for name in header] for line in lines], fits_terminal=False)


def _cells(run: RunLine) -> dict[str, str]:
    return {
        "RUN": run["run_id"][:8],
        "PIPELINE": run["pipeline"],
        "STATUS": run["status"] + (" (preview)" if run["preview"] else " (trial)" if run["trial"] else ""),
        "STARTED": datetime.fromtimestamp(run["started"]).isoformat(" ", "seconds"),
        "TOOK": "" if run["status"] == "running" else f"{run['duration_s']:.1f} s",
        "COST": price(run["cost_usd"], run["unpriced_calls"]),
        "ACCURACY": percent(run["accuracy"]),
        "PARTITION": run["partition"] or "",
        "INPUTS": _inputs(run),
    }


def _inputs(run: RunLine) -> str:
    """The partition's own input is left out."""
    others = {name: value for name, value in run["inputs"].items() if value is None or value != run["partition"]}
    return " ".join(f"{name}={shortened(value, _CHARACTERS)}" for name, value in others.items())
