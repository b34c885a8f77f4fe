"""Finds rows that differ and have one key, of which a table would keep only the last."""

import array

from wf_resources.errors import ItemError
from wf_resources.sinks.texts import as_text
from wf_resources.values import Json

_FEW = 100_000
ADVICE = "Remove the repeats first, as with `| unique(attribute='NAME')`, or add a field to `key`."


def key_of(number: int, row: dict[str, Json], key: list[str]) -> list[str]:
    """As text, since a CSV file's 7 is a model's 7."""
    for field in key:
        if row.get(field) in (None, ""):
            others = "" if field in row else f" Its fields are: {', '.join(row)}."
            raise ItemError(f'row {number} has no value for the key column "{field}".{others}')
    return [as_text(row[field]) for field in key]


class Repeats:
    """Holds 20 bytes for each row. A dict of a million keys would take several times the memory."""

    def __init__(self) -> None:
        self._keys, self._rows, self._numbers = array.array("q"), array.array("q"), array.array("I")

    def add(self, number: int, key: object, row: object) -> None:
        # Of the texts, since -1 and -2 have one hash.
        self._keys.append(hash(repr(key)))
        self._rows.append(hash(repr(row)))
        self._numbers.append(number)

    def check(self) -> None:
        if clash := self._clash():
            first, second = (self._numbers[place] for place in clash)
            raise ItemError(f"rows {first} and {second} differ, and have the same key. {ADVICE}")

    def _clash(self) -> tuple[int, int] | None:
        if len(self._keys) < _FEW:
            firsts: dict[int, int] = {}
            pairs = ((firsts.setdefault(key, place), place) for place, key in enumerate(self._keys))
            return next((pair for pair in pairs if self._rows[pair[0]] != self._rows[pair[1]]), None)
        import numpy as np

        keys, rows = np.asarray(self._keys), np.asarray(self._rows)
        order = np.argsort(keys, kind="stable")
        clashes = np.flatnonzero((np.diff(keys[order]) == 0) & (np.diff(rows[order]) != 0))
        return (int(order[clashes[0]]), int(order[clashes[0] + 1])) if len(clashes) else None
