"""Filters that look at one row at a time go through a long list without holding it."""

import hashlib
from collections.abc import Callable, Iterator
from itertools import chain

from wf_resources.storage.rows import LONGEST_HELD, ROW_WEIGHT
from wf_resources.values import Json, LongList, encode, pieces

ROW_BY_ROW = {"select", "reject", "selectattr", "rejectattr", "map", "explode", "explode_chunks", "flatten", "batch"}
PIECE = 1000


class _Filtered(LongList):
    def __init__(self, make: Callable[[], Iterator[Json]], length: int, digest: str) -> None:
        self._make, self._length, self.digest = make, length, digest

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[Json]:
        return self._make()


def filtered(rows: LongList, apply: Callable[[list[Json]], list[Json]], piece: int) -> list[Json] | LongList:
    """Goes through the rows once now, so that any error shows here. A long result is made anew whenever it is read."""

    def make() -> Iterator[Json]:
        return chain.from_iterable(map(apply, pieces(rows, piece)))

    held, hashed, length, weight = [], hashlib.sha256(), 0, 0
    for row in make():
        hashed.update(data := encode(row) + b"\n")
        length, weight = length + 1, weight + len(data) + ROW_WEIGHT
        if weight <= LONGEST_HELD:
            held.append(row)
    return held if len(held) == length else _Filtered(make, length, hashed.hexdigest()[:32])
