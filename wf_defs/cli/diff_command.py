"""`wf diff`."""

import click

from wf_defs.cli.options import json_option
from wf_defs.cli.printing import print_json, print_table, say
from wf_defs.cli.rows import ROWS_SHOWN, answer_in_words
from wf_defs.engine.runs.result import Result
from wf_defs.engine.runs.storage import open_storage
from wf_defs.review.diff import diff, told
from wf_defs.review.sheet import Sheet, item_fields
from wf_defs.spec.loading.root import find_root
from wf_resources.scoring import spelling
from wf_resources.values import elements_at


@click.command("diff")
@click.argument("before", metavar="RUN")
@click.argument("after", metavar="RUN")
@click.argument("step")
@json_option
def command(before: str, after: str, step: str, as_json: bool) -> None:
    """List the rows of a step that two runs answered differently. Rows are paired by `key`, or else by content."""
    root = find_root()
    with open_storage(root) as storage:
        runs = [storage.journal.find_run(name, previews=False) for name in (before, after)]
        old, new = (Sheet(root, Result(storage, run), step) for run in runs)
        found = diff(old, new)
        changed = found.changed if as_json else found.changed[:ROWS_SHOWN]
        items = elements_at(new.items, (index for _, index in changed))
        rows = [(b, item, old.outcomes[a], new.outcomes[b]) for (a, b), item in zip(changed, items, strict=True)]
        if as_json:
            listed = [{"item": item, "before": told(was), "after": told(now)} for _, item, was, now in rows]
            print_json({**found._asdict(), "changed": listed})
            return
        lines = [
            [
                str(index),
                *map(spelling, map(item_fields(item).get, new.item_columns)),
                answer_in_words(old, was),
                answer_in_words(new, now),
            ]
            for index, item, was, now in rows
        ]
        if lines:
            print_table(["#", *new.item_columns, *(f"→ {run.id[:8]}" for run in runs)], lines)
    more = f" These are the first {ROWS_SHOWN}; --json has them all." * (len(found.changed) > ROWS_SHOWN)
    say(
        f"{len(found.changed):,} changed, {found.same:,} the same, "
        f"{found.added:,} added, {found.removed:,} removed.{more}"
    )
    if found.added and found.removed and not (old.run_key or new.run_key):
        say("An edited row counts as removed and added. With `key: FIELD` on the step, it stays one row.")
