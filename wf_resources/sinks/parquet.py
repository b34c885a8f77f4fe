"""Parquet."""

from collections.abc import Iterator, Sequence
from typing import Any, BinaryIO

from wf_resources.sinks.columns import Target, as_row, batches, cell_text, column_types, elements_of
from wf_resources.values import Json, encode

_GROUP_ROWS = 20_000
_GROUP_BYTES = 4 * 2**20
_MOST_NESTED_FIELDS = 1000
_SIMPLE = {"boolean": "bool", "integer": "int64", "number": "double", "string": "string"}


def write_parquet(file: BinaryIO, value: Json, target: Target) -> None:
    import pyarrow as pa  # type: ignore[import-untyped]
    import pyarrow.parquet  # type: ignore[import-untyped]

    elements = elements_of(value)
    # With no rows, the declared columns are all that is known.
    rows = map(as_row, elements) if elements else [dict.fromkeys(target.declared)]
    types = {}
    for name, column in column_types(rows, target.declared).items():
        if column.kind != "nested":
            types[name] = _arrow_type({"type": column.kind if column.kind in _SIMPLE else "string"})
        elif (nested := _nested_type(elements, name, _arrow_type(target.declared.get(name, {})))) is not None:
            types[name] = nested
        else:
            target.warn(f'the values of "{name}" have no one shape, so they are written as JSON text.')
            types[name] = pa.string()
    types = types or {"value": pa.string()}
    schema = pa.schema(types)
    with pyarrow.parquet.ParquetWriter(file, schema) as writer:
        for group in _groups(elements):
            columns = []
            for name, kind in types.items():
                cells = [row.get(name) for row in group]
                if kind == pa.string():
                    cells = [None if cell is None else cell_text(cell) for cell in cells]
                columns.append(pa.array(cells, kind))
            writer.write_batch(pa.record_batch(columns, schema=schema))


def _groups(elements: Sequence[Json]) -> Iterator[list[Json]]:
    return batches(map(as_row, elements), _GROUP_ROWS, _GROUP_BYTES)


def _arrow_type(declared: Json) -> Any:
    import pyarrow as pa

    if "items" in declared:
        return pa.list_(_arrow_type(declared["items"]))
    if declared.get("properties"):
        return pa.struct({name: _arrow_type(each) for name, each in declared["properties"].items()})
    return pa.type_for_alias(_SIMPLE.get(declared.get("type"), "null"))


def _nested_type(elements: Sequence[Json], name: str, declared: Any) -> Any:
    """The list or struct that holds every value of the column, if there is one."""
    import pyarrow as pa

    schema = pa.schema({name: declared})
    try:
        for rows in _groups(elements):
            cells = [row.get(name) for row in rows]
            array = pa.array(cells)
            # Among numbers, Arrow takes true for 1.
            if _count_truths(cells) != _count_truths(array.to_pylist()):
                return None
            schema = pa.unify_schemas([schema, pa.schema({name: array.type})], promote_options="permissive")
            if str(schema.field(0).type).count(":") > _MOST_NESTED_FIELDS:
                return None
    except (pa.ArrowException, OverflowError, UnicodeError):
        return None if declared == pa.null() else _nested_type(elements, name, pa.null())
    found = schema.field(0).type
    return None if "struct<>" in str(found) or found == pa.null() else found


def _count_truths(cells: Json) -> int:
    text = encode(cells)
    return text.count(b"true") + text.count(b"false")
