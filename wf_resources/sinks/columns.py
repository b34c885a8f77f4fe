"""What the elements of a list are as the rows of a table."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from decimal import Decimal
from typing import Literal, NamedTuple

from wf_resources.values import Json, LongList, encode, text_or_json, well_formed

Kind = Literal["empty", "boolean", "integer", "number", "decimal", "text", "nested"]
Declared = Mapping[str, Json]
"""For each column, a JSON Schema with one `type`, which may also be `decimal`. Values that do not fit it outrank it."""

_DECIMAL = re.compile(r"-?(?:0|[1-9]\d*)(?:\.(\d+))?", re.ASCII)
_DECLARED_KINDS: dict[str, Kind] = {
    "boolean": "boolean",
    "integer": "integer",
    "number": "number",
    "decimal": "decimal",
    "string": "text",
    "object": "nested",
    "array": "nested",
}
_KINDS: dict[type, Kind] = {bool: "boolean", int: "integer", float: "number", dict: "nested", list: "nested"}


class ColumnType(NamedTuple):
    kind: Kind
    scale: int = 0
    """Of decimals: the most digits after the point."""
    fits_float: bool = True


class Target(NamedTuple):
    """What a file's writer is given beside the value."""

    warn: Callable[[str], None]
    declared: Declared
    comes_back: bool = False
    """wf will read the file again, so each field stays in one column."""
    sheet: str = "Sheet1"


def cell_text(value: Json) -> str:
    return well_formed(text_or_json(value))


def is_list(value: Json) -> bool:
    return isinstance(value, list | LongList)


def elements_of(value: Json) -> Sequence[Json]:
    """Can be gone through more than once."""
    return value if is_list(value) else [] if value is None else [value]


def as_row(element: Json) -> dict[str, Json]:
    if isinstance(element, dict):
        return element
    return {} if element is None else {"value": element}


def fits_float(number: Decimal) -> bool:
    """Whether a float has all its digits, or loses only those of a long fraction, as that of an average is."""
    return abs(number) < 10**12 or len("".join(map(str, number.as_tuple().digits)).rstrip("0")) <= 15


def column_types(rows: Iterable[dict[str, Json]], declared: Declared) -> dict[str, ColumnType]:
    """For each field, the declared type, or else the narrowest that holds all of its values with no loss."""
    types: dict[str, set[type]] = {}
    largest: dict[str, int] = {}
    meant = {name: _DECLARED_KINDS.get(each.get("type"), "empty") for name, each in declared.items()}
    decimals = {name: ColumnType("decimal") for name, kind in meant.items() if kind == "decimal"}
    for row in rows:
        for name, value in row.items():
            if name not in types:
                types[name] = set()
            types[name].add(type(value))
            if type(value) is int and abs(value) > largest.get(name, 2**53):
                largest[name] = abs(value)
            if name in decimals and value is not None:
                _take_decimal(decimals, name, value)
    return {
        name: decimals.get(name) or ColumnType(_kind(found, largest.get(name, 0), meant.get(name, "empty")))
        for name, found in types.items()
    }


def _take_decimal(decimals: dict[str, ColumnType], name: str, value: Json) -> None:
    so_far = decimals.pop(name)
    if isinstance(value, str) and (found := _DECIMAL.fullmatch(value)):
        fits = so_far.fits_float and (len(value) < 13 or fits_float(Decimal(value)))
        decimals[name] = ColumnType("decimal", max(so_far.scale, len(found[1] or "")), fits)


def _kind(types: set[type], largest: int, meant: Kind) -> Kind:
    kinds = {_KINDS.get(each, "text") for each in types - {type(None)}}
    if kinds == {"integer", "number"}:
        return "text" if largest else "number"
    if (kinds, meant) == ({"integer"}, "number") and not largest:
        return meant
    return "text" if len(kinds) > 1 or largest >= 2**63 else next(iter(kinds), meant)


def batches(rows: Iterable[Json], most_rows: int, most_bytes: int) -> Iterator[list[Json]]:
    batch, size = [], 0
    for row in rows:
        batch.append(row)
        size += len(encode(row))
        if len(batch) >= most_rows or size >= most_bytes:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
