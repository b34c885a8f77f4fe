"""`wf show --rows`."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import click

from wf_defs.cli.printing import count, print_json, print_pieces, print_table, say, warn
from wf_defs.review.exchange import export
from wf_defs.review.sheet import RowOutcome, Sheet, item_fields
from wf_defs.spec.templates import evaluate
from wf_resources.errors import TemplateError, UsageError
from wf_resources.scoring import spelling
from wf_resources.values import Json, encode

ROWS_SHOWN = 200
Rows = Iterator[tuple[int, Json, RowOutcome]]


def show_rows(
    sheet: Sheet, *, where: str | None, item: int | None, failed: bool, export_to: Path | None, as_json: bool
) -> None:
    rows: Rows = (
        (index, each, outcome)
        for index, (each, outcome) in enumerate(sheet)
        if item in (None, index) and (not failed or outcome.status in ("failed", "waiting"))
    )
    rows = _matching(sheet, rows, where) if where else rows
    if export_to:
        written = export(sheet, rows, export_to, warn)
        back = f"wf correct {sheet.result.run.id[:8]} {sheet.step} --import {export_to}"
        click.echo(f"Wrote {count(written, 'row')} to {export_to}. `{back}` takes the edits.", err=as_json)
        if as_json:
            print_json({"path": str(export_to), "rows": written})
    elif as_json:
        # A bad expression must not leave half a list.
        print_pieces(_as_json(sheet, iter(list(rows)) if where else rows))
    else:
        _print_rows(sheet, rows)


def answer_in_words(sheet: Sheet, outcome: RowOutcome) -> str:
    if outcome.status != "succeeded":
        return ": ".join(filter(None, [outcome.status.replace("_", " "), outcome.error]))
    fields = sheet.answer_fields(outcome.answer)
    return ", ".join(f"{name}: " * (len(fields) > 1) + spelling(value) for name, value in fields.items())


def _matching(sheet: Sheet, rows: Rows, where: str) -> Rows:
    """A row without an answer has null for its fields. One that the expression then cannot judge is left out."""
    blank = dict.fromkeys([sheet.merge] if isinstance(sheet.merge, str) else sheet.answer_columns) | {"_error": None}
    judged, problem = False, None
    for index, item, outcome in rows:
        try:
            if evaluate(where, {"item": blank | sheet.row(item, outcome), "index": index}):
                yield index, item, outcome
            judged = True
        except TemplateError as error:
            problem = UsageError(f"--where fails on item {index}: {error}")
            if outcome.status == "succeeded":
                raise problem from None
    if problem and not judged:
        raise problem


def _as_json(sheet: Sheet, rows: Rows) -> Iterator[bytes]:
    yield b"["
    for number, (_, item, outcome) in enumerate(rows):
        yield b"," * bool(number) + encode(sheet.row(item, outcome))
    yield b"]"


def _print_rows(sheet: Sheet, rows: Rows) -> None:
    corrected, lines = sheet.corrections(), []
    for index, item, outcome in islice(rows, ROWS_SHOWN):
        note = f"by {outcome.by}" if outcome.by else ""
        if outcome.status != "succeeded":
            note = answer_in_words(sheet, outcome)
        if index in corrected and corrected[index] != outcome.answer:
            note = f"corrected to {answer_in_words(sheet, RowOutcome('succeeded', corrected[index]))}"
        own, answer = item_fields(item), sheet.answer_fields(outcome.answer)
        cells = [*map(own.get, sheet.item_columns), *map(answer.get, sheet.answer_columns)]
        lines.append([str(index), *map(spelling, cells), note])
    if lines:
        print_table(["#", *sheet.item_columns, *(f"→ {name}" for name in sheet.answer_columns), ""], lines)
    if more := sum(1 for _ in rows):
        say(f"These are the first {ROWS_SHOWN} of {ROWS_SHOWN + more:,}. --json, --export and `wf view` have them all.")
    else:
        say(f"{len(lines):,} of {count(len(sheet.items), 'row')}.")
