"""The records of a file, for `wf store --import`."""

import contextlib
import re
from collections.abc import Callable
from pathlib import Path

from wf_defs.spec.config import Store
from wf_defs.spec.templating.data import as_text, in_other_case
from wf_resources.sources.files import read_file
from wf_resources.values import Json, decode

_SHEETS = (".csv", ".tsv", ".xlsx")
# In 1,200 the comma may as well set off thousands, so that stays text and is refused.
_DECIMAL_COMMA = re.compile(r"\s*-?\d+,(?!\d{3}\b)\d+\s*")


def records_in(source: Path, store: Store, warn: Callable[[str], None]) -> list[Json]:
    data = read_file(source, warn)
    if source.suffix.lower() in _SHEETS:
        return [_record(row, store) for row in data]
    return data if isinstance(data, list) else [data]


def _record(row: dict[str, Json], store: Store) -> dict[str, Json]:
    """A sheet's cells are text, so the store's schema says which hold something else."""
    schema = store.json_schema or {}
    fields, required = schema.get("properties", {}), schema.get("required", ())
    known = {*fields, *required, store.key or "id"} - row.keys()
    record = {}
    for column, cell in row.items():
        name = column if column in fields else in_other_case(column, known) or column
        declared = fields.get(name)
        if not isinstance(declared, dict):
            record[name] = cell
            continue
        types = declared.get("type", "string")
        if cell not in ("", None):
            record[name] = _typed(cell, types)
        elif "null" in types:
            record[name] = None
        elif name in required:
            record[name] = ""
    return record


def _typed(cell: Json, types: str | list[str]) -> Json:
    if "string" in types:
        return cell if "number" in types or "integer" in types else as_text(cell)
    if isinstance(cell, str):
        text = cell.replace(",", ".") if _DECIMAL_COMMA.fullmatch(cell) else cell
        with contextlib.suppress(ValueError):
            cell = decode(text.lower() if "boolean" in types else text)
    return int(cell) if "integer" in types and isinstance(cell, float) and cell.is_integer() else cell
