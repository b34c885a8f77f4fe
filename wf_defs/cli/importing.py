"""The records of a file, for `wf store --import`."""

import contextlib
from pathlib import Path

from wf_defs.spec.templating.data import as_text, in_other_case
from wf_resources.errors import ItemError
from wf_resources.numerals import Ambiguous, as_json_number, decimal_marks, is_code, number_in
from wf_resources.sources.files.formats import EXTENSIONS
from wf_resources.stores import Definition
from wf_resources.values import Json, decode

_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


def records_in(data: Json, source: Path, store: Definition, schema: Json) -> list[Json]:
    """Raises ItemError for the first record that the store would refuse, or that would replace an earlier one."""
    records = data if isinstance(data, list) else [data]
    kind = EXTENSIONS.get(source.suffix.lower())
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
        cells = (cell for row in rows for column in numeric if isinstance(cell := row.get(column), str))
        self._decimal_marks = decimal_marks(cells)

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
        is_numeric = types & {"integer", "number"} and isinstance(cell, str)
        if is_numeric and (number := self._number(cell, is_whole="number" not in types)) is not None:
            return number
        if "boolean" in types and (word := as_text(cell).strip().lower()) in _BOOLEANS:
            return _BOOLEANS[word]
        if isinstance(cell, str):
            with contextlib.suppress(ValueError):
                return decode(cell)
        return cell

    def _number(self, cell: str, *, is_whole: bool) -> float | None:
        try:
            # 45.000 is hardly a way to write a count of 45.
            number = number_in(cell, self._decimal_marks or (".," if is_whole else ""))
        except Ambiguous as error:
            raise ItemError(
                f"{error}. Write it with no separator between thousands, or save the sheet as xlsx. "
                "Nothing was written."
            ) from None
        if number is None:
            return None
        if is_code(cell):
            raise ItemError(f'"{cell}" would change as a number. Make its field a string. Nothing was written.')
        return int(number) if is_whole and number == int(number) else as_json_number(number)


def _types(declared: Json) -> set[str]:
    """Gives no types if the schema names none."""
    if not isinstance(declared, dict):
        return set()
    if types := declared.get("type"):
        return {types} if isinstance(types, str) else set(types)
    if choices := declared.get("anyOf") or declared.get("oneOf"):
        return set().union(*map(_types, choices))
    return {"integer"} if all(type(each) is int for each in declared.get("enum", [""])) else {"string"}
