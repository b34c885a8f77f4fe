"""`prune`: removes the rows of a table that a write no longer has.

The keys go into temporary tables, so the database compares them by its own types, and no list of them is held.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence

from wf_resources.errors import ItemError
from wf_resources.sinks.databases.table import Numbered, TargetTable
from wf_resources.sinks.options import Prune
from wf_resources.values import Json, shortened


def prune(
    table: TargetTable, among: Prune, key: Sequence[str], rows: Callable[[], Iterable[Numbered]], failed: Iterable[Json]
) -> None:
    """`failed`: the rows that have no new values. What the table has for them stays."""
    tests = [f"NOT {table.is_among(key, rows())}"]
    if isinstance(among, list):
        tests.append(table.is_among(among, _with_fields(among, rows())))
    elif isinstance(among, dict):
        for field, given in among.items():
            values = given if isinstance(given, list) else [given]
            tests.append(table.is_among([field], enumerate(({field: value} for value in values), 1)))
    for fields, spared in _by_known_fields(failed, key, among).items():
        tests.append(f"NOT {table.is_among(fields, enumerate(spared, 1))}")
    table.delete(tests)


def _with_fields(fields: list[str], rows: Iterable[Numbered]) -> Iterator[Numbered]:
    for number, row in rows:
        if lacking := next((field for field in fields if row.get(field) in (None, "")), None):
            raise ItemError(f'row {number} has no value for "{lacking}", by which `prune` goes.')
        yield number, row


def _by_known_fields(failed: Iterable[Json], key: Sequence[str], among: Prune) -> dict[tuple[str, ...], list[Json]]:
    """A row that failed may lack a part of its key, such as the line of an invoice. The rest names what stays."""
    groups: dict[tuple[str, ...], list[Json]] = {}
    for row in failed:
        known = [name for name, value in (row or {}).items() if value not in (None, "")]
        fields = [name for name in key if name in known]
        if not fields and row and isinstance(among, list):
            if not (fields := [name for name in among if name in known]):
                continue  # No written row shares a value with it.
        elif not fields:
            raise ItemError(
                f'a row that failed or was passed over, {shortened(row, 80)}, has no "{key[0]}", so `prune` cannot '
                "tell which rows to keep for it. Give the step that makes it `merge`, and put one of the item's own "
                "fields in `key`."
            )
        groups.setdefault(tuple(fields), []).append({name: row[name] for name in fields})
    return groups
