"""Finds rows that differ and have one key, of which a table would keep only the last."""

import sqlite3
from collections.abc import Iterable

from wf_resources.errors import ItemError
from wf_resources.sinks.columns import cell_text
from wf_resources.values import Json

ADVICE = "Remove the repeats first, as with `| unique(attribute='NAME')`, or add a field to `key`."


def key_of(number: int, row: dict[str, Json], key: list[str]) -> list[str]:
    """As text, since a CSV file's 7 is a model's 7."""
    for field in key:
        if row.get(field) in (None, ""):
            others = "" if field in row else f" Its fields are: {', '.join(row)}."
            raise ItemError(f'row {number} has no value for the key column "{field}".{others}')
    return [cell_text(row[field]) for field in key]


class Repeats:
    """Notes the rows in a temporary database, which moves to the disk as it grows."""

    def __init__(self) -> None:
        self._seen = sqlite3.connect("")
        self._seen.execute("CREATE TABLE seen (key, row, number)")

    def add(self, rows: Iterable[tuple[int, object, object]]) -> None:
        """Each is a row's number, its key and its content."""
        # Of the texts, since -1 and -2 have one hash.
        hashed = ((hash(repr(key)), hash(repr(row)), number) for number, key, row in rows)
        self._seen.executemany("INSERT INTO seen VALUES (?, ?, ?)", hashed)

    def check(self) -> None:
        key = "SELECT key FROM seen GROUP BY key HAVING min(row) <> max(row) ORDER BY min(number) LIMIT 1"
        firsts = f"SELECT min(number) FROM seen WHERE key = ({key}) GROUP BY row ORDER BY 1 LIMIT 2"
        if clash := [number for (number,) in self._seen.execute(firsts)]:
            raise ItemError(f"rows {clash[0]} and {clash[1]} differ, and have the same key. {ADVICE}")

    def close(self) -> None:
        self._seen.close()
