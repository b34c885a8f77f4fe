"""Values as the UI shows them: cut short at a cost that does not grow with their size, and never as markup."""

import re
from collections.abc import Iterator
from itertools import islice

import dagster as dg

from wf_resources.values import Json, LongList, encode, well_formed

_CHARACTERS = 2000
_ROWS, _COLUMNS, _CELL_CHARACTERS = 10, 20, 200


def preview(value: Json) -> dg.MetadataValue[Json]:
    """A table of the first rows, or else the start of the value as text."""
    rows = list(value[:_ROWS]) if isinstance(value, list | LongList) else []
    if not any(rows) or not all(isinstance(row, dict | None) for row in rows):
        return dg.MetadataValue.text(shortened(value))
    names = list(dict.fromkeys(name for row in rows for name in islice(row or (), _COLUMNS)))[:_COLUMNS]
    columns = {shortened(name, _CELL_CHARACTERS): name for name in names}
    records = [dg.TableRecord({title: _cell((row or {}).get(name)) for title, name in columns.items()}) for row in rows]
    schema = dg.TableSchema([dg.TableColumn(title, _type(rows, name)) for title, name in columns.items()])
    return dg.MetadataValue.table(records, schema)


def shortened(value: Json, most: int = _CHARACTERS) -> str:
    """Text as it is, and anything else as JSON."""
    text = ""
    for piece in [value[: most + 1]] if isinstance(value, str) else _json_pieces(value, most):
        text += piece
        if len(text) > most:
            return well_formed(text[:most]) + "…"
    return well_formed(text)


def code(text: str) -> str:
    """Puts a text on one line of a Markdown description, so that none of it is taken for markup."""
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    return f"{fence} {' '.join(text.split())} {fence}"


def _json_pieces(value: Json, most: int) -> Iterator[str]:
    if isinstance(value, dict):
        yield "{"
        for index, (key, part) in enumerate(value.items()):
            yield f"{', ' if index else ''}{encode(key[:most]).decode()}: "
            yield from _json_pieces(part, most)
        yield "}"
    elif isinstance(value, list | LongList):
        yield "["
        for index, part in enumerate(value):
            yield ", " if index else ""
            yield from _json_pieces(part, most)
        yield "]"
    else:
        yield encode(value[:most] if isinstance(value, str) else value).decode()


def _cell(value: Json) -> str | None:
    # As a number, a long id would be rounded by the browser.
    return None if value is None else shortened(value, _CELL_CHARACTERS)


def _type(rows: list[Json], name: str) -> str:
    names = {bool: "boolean", int: "integer", float: "number", list: "array", dict: "object"}
    found = {names.get(type(row[name]), "string") for row in rows if row and row.get(name) is not None}
    return " or ".join(sorted(found)) or "null"
