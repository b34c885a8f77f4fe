"""`wf batches`."""

import click

from wf_defs.cli.printing import count
from wf_defs.cli.running import open_project
from wf_defs.engine.runs.storage import open_storage
from wf_defs.execution import batches


@click.command("batches")
@click.argument("run", required=False)
@click.option("--cancel", is_flag=True, help="Cancel them, and keep the answers that they have so far.")
@click.option("--forget", is_flag=True, help="Give them up without asking the vendor. Their calls are paid for again.")
def command(run: str | None, cancel: bool, forget: bool) -> None:
    """List the batches that are open at the vendors: all, or those of one run."""
    if cancel and forget:
        raise click.UsageError("Give --cancel or --forget, not both.")
    project = open_project()
    with open_storage(project.root) as storage:
        journal = storage.journal
        run_id = run and journal.find_run(run, previews=False).id
        chosen = [batch for batch in journal.batches.batches(only_open=True) if run_id in (None, batch.run_id)]
        if not chosen:
            click.echo("No batch is open.")
        elif cancel or forget:
            # First, or the sensor would go on with these runs and send the same calls again.
            for each in {batch.run_id for batch in chosen}:
                journal.cancel_waiting(each)
            for batch in chosen if forget else ():
                batch.state, batch.ending, batch.files = "ended", "lost", []
                journal.batches.save(batch)
            batches.cancel(project, journal, chosen if cancel else [], click.echo)
            done = "Canceled, with their answers kept" if cancel else "Given up"
            which = "1 batch" if len(chosen) == 1 else f"{len(chosen):,} batches"
            click.echo(f"{done}: {which}. `wf resume` sends the calls that remain.")
        else:
            for batch in batches.followed(project, journal, chosen):
                state = "ended; `wf resume` goes on" if batch.state == "ended" else f"{batch.done:,} done"
                whose = f"run {batch.run_id[:8]}, step {batch.step}, provider {batch.provider}"
                click.echo(f"{batch.vendor_id or '(being sent)'}  {whose}: {count(batch.count, 'call')}, {state}")
