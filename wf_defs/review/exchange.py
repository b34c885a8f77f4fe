"""Rows as a file for a colleague to edit, and the corrections that come back in it."""

from collections.abc import Callable, Iterable
from pathlib import Path

from wf_defs.review.correcting import Corrector
from wf_defs.review.sheet import Outcome, Sheet, identity, item_fields
from wf_defs.spec.shapes.quotes import as_asked, has_quotes, map_quotes
from wf_defs.spec.templating.data import in_other_case
from wf_resources.errors import ItemError, UsageError
from wf_resources.scoring import spelling
from wf_resources.sinks import write_file
from wf_resources.sinks.exports import Export
from wf_resources.sources.files.source import read_file
from wf_resources.values import Json, digest

MARK = "_row"
"""The column that names each row and the answer that it left with, so that only what was edited comes back."""
_FORMATS = (".csv", ".tsv", ".xlsx", ".jsonl", ".ndjson", ".json", ".yaml", ".yml", ".parquet")
_PROBLEMS_SHOWN = 10


def export(sheet: Sheet, rows: Iterable[tuple[int, Json, Outcome]], path: Path, warn: Callable[[str], None]) -> int:
    """A row that has been corrected leaves with its correction. Returns how many there are."""
    if path.suffix.lower() not in _FORMATS:
        raise UsageError(f"--export {path}: end the name in one of {', '.join(_FORMATS)}.")
    (record := Export(sheet.root, path)).check(or_unknown=True)
    corrected, lines = sheet.corrections(), []
    for index, item, outcome in rows:
        answer = corrected.get(index, outcome.answer)
        fields = dict.fromkeys(sheet.answer_columns) | ({} if answer is None else _as_typed(sheet, answer))
        own = {f"{name} (input)" if name in fields else name: value for name, value in item_fields(item).items()}
        error = {"_error": outcome.error} if outcome.status == "failed" else {}
        # The letter keeps a spreadsheet from taking it for a number.
        lines.append(
            {
                **own,
                **fields,
                **_pages(sheet, answer),
                MARK: f"r{identity(item, sheet.key)}-{_print_of(fields)}",
                **error,
            }
        )
    try:
        write_file(path.resolve(), lines, warn, name=str(path), comes_back=True)
    except ItemError as error:
        raise UsageError(str(error)) from None
    record.remember()
    return len(lines)


def edits(sheet: Sheet, corrector: Corrector, path: Path, warn: Callable[[str], None]) -> dict[str, Json]:
    """The answers that were changed in the file, by row id. Raises UsageError, naming the rows that do not fit."""
    lines = _read(path, warn)
    header = list({name: None for line in lines for name in line})
    if (mark := in_other_case(MARK, header)) is None:
        raise UsageError(f"{path} has no column {MARK}. Edit a file from `wf show RUN STEP --rows --export FILE`.")
    spelt = {name: name if name in header else in_other_case(name, header) for name in sheet.answer_columns}
    if not (columns := {name: column for name, column in spelt.items() if column}):
        raise UsageError(f'{path} has no column of the answer of "{sheet.step}": {", ".join(spelt)}.')
    indices, corrected = {each: index for index, each in enumerate(sheet.ids)}, sheet.corrections()
    found: dict[str, Json] = {}
    problems = []
    for number, line in enumerate(lines, 1):
        typed = {name: line.get(column) for name, column in columns.items()}
        row, _, exported = spelling(line.get(mark)).lower().removeprefix("r").partition("-")
        if _print_of(typed) in (exported, _print_of({})):
            continue
        try:
            if row not in indices:
                raise UsageError(
                    f"Its {MARK} names no row of run {sheet.result.run.id[:8]}. Name the run it came from."
                )
            index = indices[row]
            present = corrected.get(index, sheet.outcomes[index].answer)
            answer = corrector.answer(index, typed, present)
            # Without all its columns, the file cannot tell what was edited, but the run can.
            is_unchanged = len(columns) < len(spelt) and answer == present
            if is_unchanged or _print_of(_as_typed(sheet, answer)) == exported:
                continue
            if found.setdefault(row, answer) != answer:
                raise UsageError("The same row is further up, with another answer.")
        except UsageError as error:
            problems.append(f"  row {number:,} below the header: {error}")
    if problems:
        more = [f"  and {len(problems) - _PROBLEMS_SHOWN:,} more"] * (len(problems) > _PROBLEMS_SHOWN)
        raise UsageError("\n".join([f"Nothing was taken from {path}. Mend these:", *problems[:_PROBLEMS_SHOWN], *more]))
    return found


def _as_typed(sheet: Sheet, answer: Json) -> dict[str, Json]:
    """A quote is edited as its text."""
    return sheet.answer_fields(as_asked(answer, sheet.node and sheet.node.step.json_schema))


def _pages(sheet: Sheet, answer: Json) -> dict[str, Json]:
    schema = sheet.node and sheet.node.step.json_schema
    if answer is None or not has_quotes(schema):
        return {}
    pages = map_quotes(answer, schema, lambda quote, *_: quote.get("page") if isinstance(quote, dict) else None)
    texts = _as_typed(sheet, answer)
    return {f"{name}_page": page for name, page in sheet.answer_fields(pages).items() if page != texts[name]}


def _read(path: Path, warn: Callable[[str], None]) -> list[dict[str, Json]]:
    try:
        lines = read_file(path.resolve(), warn)
    except ItemError as error:
        raise UsageError(str(error)) from None
    if not lines or not isinstance(lines, list) or not all(isinstance(line, dict) for line in lines):
        raise UsageError(f"{path} holds no rows. Save it as one of {', '.join(_FORMATS)}.")
    return lines


def _print_of(fields: dict[str, Json]) -> str:
    """The same after a trip through a spreadsheet, which may respell truth values and line breaks."""
    texts = {name: " ".join(spelling(value).split()) for name, value in fields.items()}
    plain = {name: text.lower() if text in ("TRUE", "FALSE") else text for name, text in texts.items() if text}
    return digest(sorted(plain.items()))[:8]
