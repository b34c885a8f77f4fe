"""`wf runs`."""

import click

from wf_defs.cli.running import json_option
from wf_defs.cli.speed import skip_garbage_collection

_LINES = 30


@click.command("runs")
@click.option("--pipeline", "-p", metavar="NAME", help="Only this pipeline's.")
@click.option("--all", "everything", is_flag=True, help=f"Every run, not just the newest {_LINES}.")
@json_option
def command(pipeline: str | None, everything: bool, as_json: bool) -> None:
    """List the runs, newest first, however they were started."""
    skip_garbage_collection()
    from datetime import datetime

    from wf_defs.cli.summary import print_json, say
    from wf_defs.engine.result import timestamp
    from wf_defs.engine.storage import open_storage
    from wf_defs.spec.root import find_root
    from wf_resources.values import encode_in_pieces

    with open_storage(find_root()) as storage:
        runs = storage.journal.runs(pipeline)
    if as_json:
        lines = [
            {**run, "started": timestamp(run["started"]), "duration_s": round(run["duration_s"], 3)} for run in runs
        ]
        print_json(encode_in_pieces(lines))
        return
    if not runs:
        say("No runs yet. Start one with `wf run PIPELINE`.")
        return
    shown = runs if everything else runs[:_LINES]
    width = max(len("PIPELINE"), *(len(run["pipeline"]) for run in shown))
    say(f"{'RUN':8}  {'PIPELINE':{width}}  {'STATUS':19}  {'STARTED':19}  TOOK")
    for run in shown:
        status = run["status"] + (" (preview)" if run["preview"] else "")
        started = datetime.fromtimestamp(run["started"]).isoformat(" ", "seconds")
        took = "" if run["status"] == "running" else f"{run['duration_s']:.1f} s"
        say(f"{run['run_id'][:8]}  {run['pipeline']:{width}}  {status:19}  {started}  {took}")
    if len(shown) < len(runs):
        say(f"{len(runs) - len(shown):,} older runs are left out; --all shows them.")
