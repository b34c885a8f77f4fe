"""Rows as a file for a colleague to edit, and the corrections that come back in it."""

import re
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import NamedTuple
from unicodedata import normalize

from wf_defs.engine.items.row_names import identity
from wf_defs.review.correcting import Corrector
from wf_defs.review.respelling import DIGITS_SHOWN, is_respelt, may_be_respelt
from wf_defs.review.sheet import RowOutcome, Sheet, item_fields
from wf_defs.spec.shapes.quotes import has_quotes, map_quotes
from wf_defs.spec.templating.data import in_other_case
from wf_resources.errors import ItemError, UsageError
from wf_resources.scoring import spelling
from wf_resources.sinks import write_file
from wf_resources.sinks.exports import Export
from wf_resources.sources.base import Warn
from wf_resources.sources.files.source import read_file
from wf_resources.values import Json, decode, digest, encode, map_text

MARK = "_row"
"""The column that names each row and the answer that it left with, so that only what was edited comes back."""
_FORMATS = (".csv", ".tsv", ".xlsx", ".jsonl", ".ndjson", ".json", ".yaml", ".yml", ".parquet")
_PROBLEMS_SHOWN = 10
_MARK = re.compile(r"r(\w+)-(\w+)(?:-(\w+)-([cm])-((?:[0-9a-f]{2})*))?")


class _Mark(NamedTuple):
    """Names a row, the answer that it left with, and what the step was given for it."""

    row: str = ""
    answer: str = ""
    given: str = ""
    is_correction: bool = False
    at_risk: tuple[tuple[str, str], ...] = ()
    """The fields that a spreadsheet may respell, with their texts."""

    @property
    def text(self) -> str:
        # The letter keeps a spreadsheet from taking it for a number.
        texts = encode(dict(self.at_risk)).hex() if self.at_risk else ""
        return f"r{self.row}-{self.answer}-{self.given}-{'c' if self.is_correction else 'm'}-{texts}"

    @classmethod
    def read(cls, cell: Json) -> "_Mark":
        if not (found := _MARK.fullmatch(spelling(cell).lower())):
            return cls()
        try:
            texts = dict(decode(bytes.fromhex(found[5]))) if found[5] else {}
        except (ValueError, TypeError):
            return cls()
        return cls(found[1], found[2], found[3] or "", found[4] == "c", tuple(texts.items()))


def export(sheet: Sheet, rows: Iterable[tuple[int, Json, RowOutcome]], path: Path, warn: Warn) -> int:
    """A row that has been corrected leaves with its correction. Returns how many there are."""
    if path.suffix.lower() not in _FORMATS:
        raise UsageError(f"--export {path}: end the name in one of {', '.join(_FORMATS)}.")
    (record := Export(sheet.root, path)).check(or_unknown=True)
    corrected, lines = sheet.corrections(), []
    for index, item, outcome in rows:
        answer = corrected.get(index, outcome.answer)
        fields = dict.fromkeys(sheet.answer_columns) | sheet.typed_fields(answer)
        own = {f"{name} (input)" if name in fields else name: value for name, value in item_fields(item).items()}
        error = {"_error": outcome.error} if outcome.status == "failed" else {}
        mark = _Mark(identity(item, sheet.key), _print_of(fields), _given(sheet, index, item), index in corrected)
        if path.suffix.lower() in (".csv", ".tsv"):
            mark = mark._replace(at_risk=tuple((n, spelling(v)) for n, v in fields.items() if _is_at_risk(v)))
        lines.append({**own, **fields, **_pages(sheet, answer), MARK: mark.text, **error})
    try:
        write_file(path.resolve(), lines, warn, name=str(path), comes_back=True)
    except ItemError as error:
        raise UsageError(str(error)) from None
    record.remember()
    return len(lines)


def edits(sheet: Sheet, corrector: Corrector, path: Path, warn: Warn) -> dict[int, Json]:
    """The answers that were edited, or exported as corrections. Raises UsageError, naming the rows that do not fit."""
    lines, run = _read(path, warn), sheet.result.run.id[:8]
    header = list({name: None for line in lines for name in line})
    if (mark := in_other_case(MARK, header)) is None:
        raise UsageError(f"{path} has no column {MARK}. Edit a file from `wf show RUN STEP --rows --export FILE`.")
    spelt = {name: name if name in header else in_other_case(name, header) for name in sheet.answer_columns}
    if not (columns := {name: column for name, column in spelt.items() if column}):
        raise UsageError(f'{path} has no column of the answer of "{sheet.step}": {", ".join(spelt)}.')
    corrected, by_given, by_row = sheet.corrections(), dict[str, int](), dict[str, int]()
    for index, item in enumerate(sheet.items):
        by_given.setdefault(_given(sheet, index, item), index)
        by_row.setdefault(identity(item, sheet.key), index)
    found: dict[int, Json] = {}
    problems, respelt, passed = [], [], 0
    for number, line in enumerate(lines, 1):
        typed, left = {name: line.get(column) for name, column in columns.items()}, _Mark.read(line.get(mark))
        at = by_given.get(left.given) if left.given else by_row.get(left.row)
        present = None if at is None else corrected.get(at, sheet.outcomes[at].answer)
        # The first format of the mark did not hold the texts that a spreadsheet may respell.
        for name, text in left.at_risk if left.given else sheet.typed_fields(present).items():
            if name in typed and is_respelt(spelling(text), spelling(typed[name])):
                respelt.append(f"{spelling(typed[name])} for {spelling(text)}")
                typed[name] = text
        is_edited = left.answer not in (_print_of(typed), _print_of(map_text(typed, partial(normalize, "NFC"))))
        if _print_of(typed) == _print_of({}) and not (corrector.chooses and (is_edited or left.is_correction)):
            continue
        if not is_edited and (not left.is_correction or at is None or at in corrected):
            passed += left.is_correction and (at is None or _print_of(sheet.typed_fields(present)) != left.answer)
            continue
        try:
            if at is None and left.row in by_row:
                raise UsageError(f"The step was given something else for it in run {run}. Name the run it came from.")
            if at is None:
                raise UsageError(f"Its {MARK} names no row of run {run}. Name the run it came from.")
            answer = corrector.answer(at, typed, present)
            # Without all its columns, the file cannot tell what was edited, but the run can.
            is_unchanged = len(columns) < len(spelt) and answer == present and not left.is_correction
            is_unchanged |= not left.is_correction and _print_of(sheet.typed_fields(answer)) == left.answer
            if not is_unchanged and found.setdefault(at, answer) != answer:
                raise UsageError("The same row is further up, with another answer.")
        except UsageError as error:
            problems.append(f"  row {number:,} below the header: {error}")
    if respelt:
        warn(f"What a spreadsheet respelt is no edit ({len(respelt):,}, such as {respelt[0]}). Use --set for one.")
    if passed:
        warn(f"The file's corrections are left out where the row differs, or has another one here ({passed:,}).")
    if problems:
        more = [f"  and {len(problems) - _PROBLEMS_SHOWN:,} more"] * (len(problems) > _PROBLEMS_SHOWN)
        raise UsageError("\n".join([f"Nothing was taken from {path}. Mend these:", *problems[:_PROBLEMS_SHOWN], *more]))
    return found


def _is_at_risk(value: Json) -> bool:
    """A short number reads the same however it is respelt."""
    text = spelling(value)
    return may_be_respelt(text) and (isinstance(value, str) or len(text) > DIGITS_SHOWN)


def _given(sheet: Sheet, index: int, item: Json) -> str:
    return sheet.given.given(index, item).name[:16] if sheet.node else "0"


def _pages(sheet: Sheet, answer: Json) -> dict[str, Json]:
    if answer is None or not has_quotes(schema := sheet.own_schema):
        return {}
    pages = map_quotes(answer, schema, lambda quote, *_: quote.get("page") if isinstance(quote, dict) else None)
    texts = sheet.typed_fields(answer)
    return {f"{name}_page": page for name, page in sheet.answer_fields(pages).items() if page != texts[name]}


def _read(path: Path, warn: Warn) -> list[dict[str, Json]]:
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
