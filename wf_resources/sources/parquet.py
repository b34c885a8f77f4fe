"""Parquet."""

from collections import Counter
from pathlib import Path
from typing import Any

from wf_resources.sources.base import missing_driver
from wf_resources.sources.limits import Unreadable, check_size
from wf_resources.sources.plain import plain
from wf_resources.values import Json

_BYTES_A_CELL = 16


def parquet_problems() -> list[str]:
    return missing_driver("Parquet", "pyarrow", "pyarrow", "parquet")


def parquet_columns(path: Path) -> list[str]:
    with _opened(path) as file:
        return list(file.schema_arrow.names)


def parquet_rows(path: Path) -> list[Json]:
    rows: list[Json] = []
    with _opened(path) as file:
        names = file.schema_arrow.names
        if repeated := [name for name, count in Counter(names).items() if count > 1]:
            raise Unreadable(f'it repeats the column "{repeated[0]}". Rename one of them.')
        facts = file.metadata
        check_size(facts.num_rows * facts.num_columns * _BYTES_A_CELL)
        check_size(sum(facts.row_group(group).total_byte_size for group in range(facts.num_row_groups)))
        size = 0
        for batch in file.iter_batches(batch_size=256):
            size += batch.nbytes
            check_size(size)
            columns = [plain(_in_microseconds(column).to_pylist(maps_as_pydicts="lossy")) for column in batch.columns]
            rows.extend(dict(zip(names, cells, strict=True)) for cells in zip(*columns, strict=True))
    return rows


def _opened(path: Path) -> Any:
    if problems := parquet_problems():
        raise Unreadable(problems[0])
    import pyarrow.parquet  # type: ignore[import-untyped]

    return pyarrow.parquet.ParquetFile(path)


def _in_microseconds(column: Any) -> Any:
    """Python's times have no nanoseconds."""
    import pyarrow as pa

    if getattr(column.type, "unit", None) != "ns":
        return column
    if pa.types.is_timestamp(column.type):
        return column.cast(pa.timestamp("us", column.type.tz), safe=False)
    return column.cast(pa.duration("us") if pa.types.is_duration(column.type) else pa.time64("us"), safe=False)
