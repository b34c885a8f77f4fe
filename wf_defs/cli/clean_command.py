"""`wf clean`."""

import click

from wf_defs.cli.printing import count
from wf_defs.spec.loading.root import find_root
from wf_resources.settings import seconds


@click.command("clean")
@click.option("--older-than", metavar="AGE", help="Drop runs that started longer ago than this, such as 30d or 12h.")
@click.option(
    "--keep", type=click.IntRange(0), metavar="N", help="Keep the newest N runs, and as many previews and trials."
)
@click.option("--keep-answers", is_flag=True, help="Drop the runs, but keep their answers for reuse.")
@click.option("--dry-run", is_flag=True, help="Only say how many runs would go.")
def command(older_than: str | None, keep: int | None, keep_answers: bool, dry_run: bool) -> None:
    """Drop old runs, and the answers that no remaining run used.

    With both limits, a run goes only if it is past both. Runs that are running or waiting stay.
    """
    from wf_defs.execution.cleaning import clean, old_runs

    if older_than is None and keep is None:
        raise click.UsageError("Say what to drop: --older-than 30d, or --keep 20.")
    try:
        age = 0 if older_than is None else seconds(older_than)
    except ValueError:
        age = None
    # A bare 30 would count as seconds, and drop nearly all where days were meant.
    if age is None or (older_than and older_than.strip()[-1].isdigit()):
        raise click.BadParameter("write a number and its unit, such as 30d or 12h.", param_hint="--older-than")
    root = find_root()
    runs = old_runs(root, age_s=age, keep=keep or 0)
    if dry_run:
        click.echo(f"Runs that would be dropped: {len(runs):,}.")
        return
    freed = clean(root, runs, keep_answers=keep_answers)
    dropped = f"{count(freed.runs, 'run')} and {count(freed.answers, 'answer')}"
    click.echo(f"Dropped {dropped}, which freed {freed.size / 1e6:,.1f} MB.")
