"""`wf correct`."""

from pathlib import Path

import click

from wf_defs.cli.options import by_name
from wf_defs.cli.printing import count, say, warn
from wf_defs.engine.runs.result import Result
from wf_defs.engine.runs.storage import open_storage
from wf_defs.review.correcting import Corrector
from wf_defs.review.exchange import edits
from wf_defs.review.sheet import Sheet
from wf_defs.spec.loading.root import find_root
from wf_resources.errors import UsageError


@click.command("correct")
@click.argument("run")
@click.argument("step")
@click.option("--item", type=click.IntRange(0), metavar="N", help="The row, as `wf show --rows` numbers it.")
@click.option("--set", "changes", multiple=True, callback=by_name, metavar="FIELD=VALUE", help="A field to change.")
@click.option(
    "--import",
    "source",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Take the edits in a file from `wf show --rows --export`.",
)
@click.option("--undo", is_flag=True, help="Drop the item's correction; with no --item, those of all the run's rows.")
def command(run: str, step: str, item: int | None, changes: dict[str, str], source: Path | None, undo: bool) -> None:
    """Keep a person's answer for a row. It stands in for the model in every later run and resume."""
    misplaces_item = item is None if changes else source and item is not None
    if [bool(changes), bool(source), undo].count(True) != 1 or misplaces_item:
        raise click.UsageError("Give one of: --item N --set FIELD=VALUE, --import FILE, or --undo [--item N].")

    root = find_root()
    with open_storage(root) as storage:
        sheet = Sheet(root, Result(storage, storage.journal.find_run(run, previews=False)), step)
        if item is not None and item >= len(sheet.items):
            raise UsageError(f'There is no item {item}: "{step}" has {count(len(sheet.items), "row")}, counted from 0.')
        corrector, answers = Corrector(sheet), {}
        dropped = [index for index in sheet.corrections() if item in (None, index)] if undo else []
        if source:
            answers = edits(sheet, corrector, source, warn)
        elif changes:
            assert item is not None
            answers = {item: corrector.answer(item, changes, sheet.present_answer(item))}
        others = corrector.keep(answers, dropped)
    if undo:
        say(f"Dropped {count(len(dropped), 'correction')}.")
    elif answers:
        rerun = f"wf run {sheet.result.run.pipeline}"
        say(f"Kept {count(len(answers), 'correction')}. `{rerun}` carries them into its results.")
    else:
        say(f"No answer in {source} was changed.")
    if others:
        named = ", ".join(map(str, others[:10])) + ", …" * (len(others) > 10)
        say(f"That goes for {count(len(others), 'other row')} too, of which the step reads the same: {named}.")
