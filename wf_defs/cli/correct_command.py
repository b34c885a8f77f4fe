"""`wf correct`."""

from pathlib import Path

import click


@click.command("correct", short_help="Keep a person's answer for a row, for all later runs.")
@click.argument("run")
@click.argument("step")
@click.option("--item", type=click.IntRange(0), metavar="N", help="The row, as `wf show --rows` numbers it.")
@click.option("--set", "changes", multiple=True, metavar="FIELD=VALUE", help="A field of its answer. Others stay.")
@click.option(
    "--import",
    "source",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Take the edits in a file from `wf show --rows --export`.",
)
@click.option("--undo", is_flag=True, help="Drop the item's correction; with no --item, those of all the run's rows.")
def command(run: str, step: str, item: int | None, changes: tuple[str, ...], source: Path | None, undo: bool) -> None:
    """Keep a person's answer for a row. It stands in for the model in every later run and resume."""
    if [bool(changes), bool(source), undo].count(True) != 1 or (
        item is None if changes else source and item is not None
    ):
        raise click.UsageError("Give one of: --item N --set FIELD=VALUE, --import FILE, or --undo [--item N].")
    if not all("=" in pair for pair in changes):
        raise click.BadParameter("write each as FIELD=VALUE.", param_hint="--set")
    from wf_defs.cli.plural import count
    from wf_defs.cli.summary import say
    from wf_defs.engine.runs.result import Result
    from wf_defs.engine.runs.storage import open_storage
    from wf_defs.review.correcting import Corrector
    from wf_defs.review.sheet import Sheet
    from wf_defs.spec.loading.root import find_root
    from wf_resources.errors import UsageError

    root = find_root()
    with open_storage(root) as storage:
        sheet = Sheet(root, Result(storage, storage.journal.find_run(run, previews=False)), step)
        if item is not None and item >= len(sheet.items):
            raise UsageError(f'There is no item {item}: "{step}" has {count(len(sheet.items), "row")}, counted from 0.')
        corrected, pipeline = sheet.corrections(), sheet.result.run.pipeline
        corrector, answers = Corrector(sheet), {}
        dropped = [index for index in corrected if undo and item in (None, index)]
        if source:
            from wf_defs.review.exchange import edits

            answers = edits(sheet, corrector, source, lambda message: click.echo(f"Warning: {message}", err=True))
        elif changes:
            assert item is not None
            typed = {name.strip(): text for name, _, text in (pair.partition("=") for pair in changes)}
            answers = {item: corrector.answer(item, typed, corrected.get(item, sheet.outcomes[item].answer))}
        others = corrector.keep(answers, dropped)
    if undo:
        say(f"Dropped {count(len(dropped), 'correction')}.")
    elif answers:
        say(f"Kept {count(len(answers), 'correction')}. `wf run {pipeline}` carries them into its results.")
    else:
        say(f"No answer in {source} was changed.")
    if others:
        named = ", ".join(map(str, others[:10])) + ", …" * (len(others) > 10)
        say(f"That goes for {count(len(others), 'other row')} too, of which the step reads the same: {named}.")
