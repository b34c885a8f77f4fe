"""The tables of pandas, polars and Arrow, as rows. None of these packages is imported unless its table is given."""

from collections import Counter
from collections.abc import Iterable, Iterator
from decimal import Decimal
from typing import Any

from wf_resources.sources.plain import plain
from wf_resources.values import Json

_BATCH_ROWS = 1000
_TABLES = {
    "pandas": ("DataFrame",),
    "polars": ("DataFrame", "LazyFrame"),
    "pyarrow": ("Table", "RecordBatch"),
}


def is_frame(value: object) -> bool:
    return _package(value) is not None


def frame_rows(frame: Any) -> list[Json]:
    """Cells are typed as a database's are. Raises ValueError if two columns have one name."""
    match _package(frame):
        case "pandas":
            return _pandas_rows(frame)
        case "polars":
            return [plain(row) for row in frame.lazy().collect().iter_rows(named=True)]
    _check_names(frame.schema.names)
    starts = range(0, frame.num_rows, _BATCH_ROWS)
    return [row for start in starts for row in arrow_rows(frame.slice(start, _BATCH_ROWS))]


def decimal_fields(value: Any, name: str = "") -> set[str]:
    """The names under which it holds decimals, which JSON turns into text. Of a long list, the first rows tell."""
    if type(value) in (str, int, float):
        return set()
    match _package(value), value:
        case "pandas", _:
            value = {str(title): list(column) for title, column in value.head(_BATCH_ROWS).items()}
        case "polars", _:
            return {title for title, kind in value.collect_schema().items() if kind.is_decimal()}
        case "pyarrow", _:
            return {field.name for field in value.schema if str(field.type).startswith("decimal")}
        case _, Decimal():
            return {name}
        case _, list() | tuple():
            return {found for part in value[:_BATCH_ROWS] for found in decimal_fields(part, name)}
    fields = value if isinstance(value, dict) else {}
    return {found for key, part in fields.items() for found in decimal_fields(part, str(key))}


def as_decimals(names: Iterable[str]) -> dict[str, Json]:
    """The types of such columns, as a `write` takes them."""
    return {name: {"type": "decimal"} for name in names}


def arrow_rows(batch: Any) -> Iterator[Json]:
    names = batch.schema.names
    for cells in zip(*map(_arrow_values, batch.columns), strict=True):
        yield dict(zip(names, cells, strict=True))


def _package(value: object) -> str | None:
    for kind in type(value).__mro__:
        if kind.__name__ in _TABLES.get(package := kind.__module__.partition(".")[0], ()):
            return package
    return None


def _check_names(names: list[str]) -> None:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f'its table has two columns named "{repeated[0]}". Rename one of them')


def _pandas_rows(frame: Any) -> list[Json]:
    # An index is data if it has a name, as after `groupby`, or holds more than the places of rows.
    has_name = any(name is not None for name in frame.index.names)
    is_kept_as_column = all(name in frame.columns for name in frame.index.names if name is not None) and has_name
    if (has_name or frame.index.dtype.kind not in "iu") and len(frame) and not is_kept_as_column:
        frame = frame.reset_index(allow_duplicates=True)
    names = ["_".join(filter(None, map(str, name))) if isinstance(name, tuple) else str(name) for name in frame.columns]
    _check_names(names)
    columns = [
        [None if is_missing else _pandas_cell(cell) for cell, is_missing in zip(column, column.isna(), strict=True)]
        for _, column in frame.items()
    ]
    return [dict(zip(names, cells, strict=True)) for cells in zip(*columns, strict=True)]


def _pandas_cell(cell: Any) -> Json:
    if hasattr(cell, "tolist"):  # numpy's numbers and arrays
        cell = cell.tolist()
    if isinstance(cell, dict):
        return {str(name): _pandas_cell(part) for name, part in cell.items()}
    if isinstance(cell, list | tuple):
        return [_pandas_cell(part) for part in cell]
    return None if type(cell).__name__ in ("NAType", "NaTType") else plain(cell)


def _arrow_values(column: Any) -> Json:
    values = _in_microseconds(column).to_pylist(maps_as_pydicts="strict")
    return values if str(column.type).startswith(("string", "large_string", "int6", "int3", "bool")) else plain(values)


def _in_microseconds(column: Any) -> Any:
    """Python's times have no nanoseconds."""
    import pyarrow as pa  # type: ignore[import-untyped]

    if getattr(column.type, "unit", None) != "ns":
        return column
    if pa.types.is_timestamp(column.type):
        return column.cast(pa.timestamp("us", column.type.tz), safe=False)
    return column.cast(pa.duration("us") if pa.types.is_duration(column.type) else pa.time64("us"), safe=False)
