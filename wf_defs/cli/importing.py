"""The records of a file, for `wf store --import`."""

import contextlib
import re
import unicodedata
from pathlib import Path

from wf_defs.spec.templating.data import as_text, in_other_case
from wf_resources.errors import ItemError
from wf_resources.sinks.spreadsheets import unguarded
from wf_resources.sources.formats import EXTENSIONS
from wf_resources.stores import Definition
from wf_resources.values import Json, decode, map_text

_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_NUMBER_BY_MARK = {
    ".": re.compile(r"[-+]?(?=\.?\d)(\d*|[1-9]\d{0,2}([, ']\d{3})+)(\.\d+)?([eE][-+]?\d{1,2})?", re.ASCII),
    ",": re.compile(r"[-+]?(?=,?\d)(\d*|[1-9]\d{0,2}([. ']\d{3})+)(,\d+)?([eE][-+]?\d{1,2})?", re.ASCII),
}


def records_in(data: Json, source: Path, store: Definition, schema: Json) -> list[Json]:
    """Raises ItemError for the first record that the store would refuse, or that would replace an earlier one."""
    records = data if isinstance(data, list) else [data]
    kind = EXTENSIONS.get(source.suffix.lower())
    if kind in ("csv", "tsv"):
        records = map_text(records, unguarded)
    sheet = None
    if kind in ("csv", "tsv", "xlsx") and all(isinstance(row, dict) for row in records):
        sheet = _Sheet(records, schema, store.key_field)
    numbers: dict[str, int] = {}
    for number, record in enumerate(records, 1):
        try:
            if sheet:
                records[number - 1] = record = sheet.record(record)
            key = store.key_of(store.valid(record))
            if key and numbers.setdefault(key, number) != number:
                raise ItemError(f'Record {numbers[key]} has the key "{key}" too. Remove one. Nothing was written.')
        except ItemError as error:
            raise ItemError(f"{source}, record {number}: {error}") from None
    return records


class _Sheet:
    """A sheet's cells are text, so the store's schema says which hold something else."""

    def __init__(self, rows: list[dict[str, Json]], schema: Json, key_field: str | None) -> None:
        fields, self._required = schema.get("properties", {}), schema.get("required", ())
        columns = dict.fromkeys(column for row in rows for column in row)
        known = {*fields, *self._required, key_field} - columns.keys()
        self._names = {each: each if each in fields else in_other_case(each, known) or each for each in columns}
        self._types = {column: _types(fields.get(name)) for column, name in self._names.items()}
        numeric = [
            each for each, types in self._types.items() if types & {"integer", "number"} and "string" not in types
        ]
        readings = (_readings(cell) for row in rows for column in numeric if isinstance(cell := row.get(column), str))
        # A cell such as 0,5 shows how the same file means 1.200.
        self._decimal_marks = {mark for found in readings if len(found) == 1 for mark in found}

    def record(self, row: dict[str, Json]) -> dict[str, Json]:
        record = {}
        for column, cell in row.items():
            name, types = self._names[column], self._types[column]
            if not types:
                record[name] = cell
            elif cell not in ("", None):
                record[name] = self._typed(cell, types)
            elif "null" in types:
                record[name] = None
            elif name in self._required:
                record[name] = ""
        return record

    def _typed(self, cell: Json, types: set[str]) -> Json:
        if "string" in types:
            return cell if types & {"integer", "number"} else as_text(cell)
        if types & {"integer", "number"} and isinstance(cell, str) and (readings := _readings(cell)):
            return self._number(cell, readings, is_whole="number" not in types)
        if "boolean" in types and (word := as_text(cell).strip().lower()) in _BOOLEANS:
            return _BOOLEANS[word]
        if isinstance(cell, str):
            with contextlib.suppress(ValueError):
                return decode(cell)
        return cell

    def _number(self, cell: str, readings: dict[str, float], *, is_whole: bool) -> float:
        # With nothing to go by, a point is JSON's. But 45.000 is hardly a way to write a count of 45.
        marks = self._decimal_marks or ({"."} if "." in cell and not is_whole else readings.keys())
        meant = {readings[mark] for mark in marks if mark in readings} or set(readings.values())
        if len(meant) > 1:
            raise ItemError(
                f'"{cell}" may be {min(meant)} or {max(meant)}. '
                "Write it with no separator between thousands, or save the sheet as xlsx. Nothing was written."
            )
        (number,) = meant
        return int(number) if is_whole and number % 1 == 0 else number


def _readings(cell: str) -> dict[str, float]:
    """The number that the text is, under each decimal mark that fits it."""
    text = unicodedata.normalize("NFKC", cell).strip()
    readings = {}
    for mark, pattern in _NUMBER_BY_MARK.items():
        if len(text) < 100 and pattern.fullmatch(text):
            bare = re.sub(rf"(?!\{mark})[., ']", "", text).replace(mark, ".")
            readings[mark] = int(bare) if bare.lstrip("+-").isdecimal() else float(bare)
    return readings


def _types(declared: Json) -> set[str]:
    """Empty if the schema does not say."""
    if not isinstance(declared, dict):
        return set()
    if types := declared.get("type"):
        return {types} if isinstance(types, str) else set(types)
    if choices := declared.get("anyOf") or declared.get("oneOf"):
        return set().union(*map(_types, choices))
    return {"integer"} if all(type(each) is int for each in declared.get("enum", [""])) else {"string"}
