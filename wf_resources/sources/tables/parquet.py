"""Parquet."""

from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from wf_resources.frames import arrow_rows
from wf_resources.sources.base import missing_driver
from wf_resources.sources.documents.parsing import Parsed
from wf_resources.sources.limits import Unreadable, check_size
from wf_resources.values import Json, encode

_BATCH_ROWS = 256
_BUFFER = 2**16
_TYPES: dict[str | tuple[str, ...], str] = {
    "decimal": "decimal",
    "bool": "boolean",
    ("int", "uint"): "integer",
    ("float", "double"): "number",
    ("string", "large_string"): "string",
}


def parquet_problems() -> list[str]:
    return missing_driver("Parquet", "pyarrow", "pyarrow", "parquet")


def parquet_columns(path: Path) -> list[str]:
    with _opened(path) as file:
        return [*_counted_index(file), *file.schema_arrow.names]


def parquet_rows(path: Path, declare: Callable[[Json], None] = lambda columns: None) -> Iterator[Json]:
    with _opened(path) as file:
        names = file.schema_arrow.names
        if repeated := [name for name, count in Counter(names).items() if count > 1]:
            raise Unreadable(f'it repeats the column "{repeated[0]}". Rename one of them.')
        if periods := [field.name for field in file.schema_arrow if _is_period(field)]:
            raise Unreadable(f'"{periods[0]}" holds periods, which only pandas can read. Save them as text or dates.')
        declare({field.name: _declared(str(field.type)) for field in file.schema_arrow})
        index = _counted_index(file)
        for batch in file.iter_batches(batch_size=_BATCH_ROWS, use_threads=False):
            check_size(batch.nbytes)
            for row in arrow_rows(batch):
                yield {name: next(numbers) for name, numbers in index.items()} | row if index else row


def parquet_text(path: Path) -> Parsed:
    """A line of JSON for each row."""
    lines, size = [], 0
    for row in parquet_rows(path):
        lines.append(encode(row).decode())
        size += len(lines[-1]) + 64
        check_size(size)
    return Parsed(["\n".join(lines)])


def _counted_index(file: Any) -> dict[str, Iterator[int]]:
    """pandas stores no column for a named index of evenly spaced numbers, such as ids from 1 on."""
    indexes = (file.schema_arrow.pandas_metadata or {}).get("index_columns", ())
    named = (
        each for each in indexes if isinstance(each, dict) and each["name"] not in (None, *file.schema_arrow.names)
    )
    ranges = {each["name"]: range(each["start"], each["stop"], each["step"]) for each in named}
    # Another program may have dropped rows, and kept pandas' note.
    return {name: iter(numbers) for name, numbers in ranges.items() if len(numbers) == file.metadata.num_rows}


def _is_period(field: Any) -> bool:
    return "pandas.period" in f"{field.type} {field.metadata}"


def _declared(arrow_type: str) -> Json:
    return next(({"type": kind} for start, kind in _TYPES.items() if arrow_type.startswith(start)), {})


def _opened(path: Path) -> Any:
    if problems := parquet_problems():
        raise Unreadable(problems[0])
    import pyarrow.parquet  # type: ignore[import-untyped]

    # Otherwise a row group, which may be the whole file, is read in one piece; and Spark's year 9999 becomes 1816.
    return pyarrow.parquet.ParquetFile(path, buffer_size=_BUFFER, pre_buffer=False, coerce_int96_timestamp_unit="us")
