"""`wf approve`."""

import click

from wf_defs.cli.options import json_option, verbose_option
from wf_defs.cli.running import go_on
from wf_defs.engine.runs.options import Resume
from wf_defs.engine.runs.result import Result
from wf_defs.engine.runs.storage import open_storage
from wf_defs.spec.loading.root import find_root
from wf_resources.errors import UsageError
from wf_resources.values import shortened


@click.command("approve")
@click.argument("run", required=False)
@click.option("--step", metavar="ID", help="The step to answer, if several are waiting.")
@click.option("--item", type=click.IntRange(0), metavar="N", help="Answer for this item alone. Default: all that wait.")
@click.option("--reject", is_flag=True, help="Answer no, which fails the step.")
@click.option("--note", default="", help="Goes into the step's output.")
@json_option
@verbose_option
def command(
    run: str | None, step: str | None, item: int | None, reject: bool, note: str, as_json: bool, verbose: bool
) -> None:
    """Answer a waiting run (default: the only one that waits), and go on with it."""
    answer = Resume(run or _the_waiting_run(), approve=not reject, step=step, note=note, item=item)
    go_on(answer, as_json=as_json, verbose=verbose)


def _the_waiting_run() -> str:
    """An answer must not go to another question than the one that the person has in mind."""
    with open_storage(find_root()) as storage:
        waiting = (line["run_id"] for line in storage.journal.runs() if line["status"] == "waiting")
        results = [Result(storage, storage.journal.run(run_id)) for run_id in waiting]
        asking = [(result.run, gates[0].question) for result in results if (gates := result.gates())]
    if len(asking) > 1:
        lines = (f"  {run.id[:8]}  {run.pipeline}: {' '.join(shortened(asks, 100).split())}" for run, asks in asking)
        raise UsageError("\n".join([f"{len(asking)} runs are waiting. Name one: `wf approve RUN`.", *lines]))
    return asking[0][0].id if asking else "latest"
