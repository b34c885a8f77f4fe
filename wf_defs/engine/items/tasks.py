"""What a step remembers of its tasks between rendering them and doing them: a few bytes for each."""

import hashlib
from array import array
from bisect import bisect_left
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from wf_defs.steps.base import Rejection
from wf_resources.journal.outcomes import LEVEL_BYTES

_BITS_FOR_EACH = 32


class TaskRef(NamedTuple):
    """All that it takes, besides the item itself, to do a task on any machine."""

    at: int
    """The item's index."""
    question: str
    sample: int
    row_id: str
    occurrence: int
    number: int
    """That of its next attempt."""


class _Repeats:
    """Numbers equal keys. A key of 0 is none."""

    def __init__(self, keys: Sequence[int]) -> None:
        self._keys = keys
        self.numbers: array[int] | None = None
        self.firsts: dict[int, list[int]] = {}
        """The first index and the count, at least for each key that is repeated."""
        # A set of a million keys would take 100 MB, so a bit for each finds the few that may be repeated.
        size = _BITS_FOR_EACH * len(keys)
        seen, suspects = bytearray(size // 8), set()
        for key in filter(None, keys) if len(keys) > 1 else ():
            byte, bit = divmod(key % size, 8)
            if seen[byte] >> bit & 1:
                suspects.add(key)
            seen[byte] |= 1 << bit
        for index, key in enumerate(keys) if suspects else ():
            if key in suspects:
                first = self.firsts.setdefault(key, [index, 0])
                if first[1]:
                    self.numbers = self.numbers or array("I", bytes(4 * len(keys)))
                    self.numbers[index] = first[1]
                first[1] += 1

    def number(self, index: int) -> int:
        return self.numbers[index] if self.numbers else 0

    def first_and_count(self, index: int) -> Sequence[int]:
        return self.firsts.get(self._keys[index], (index, 1))

    def index(self, key: int, number: int) -> int | None:
        """Where the key stands for this time, counted from 0."""
        position = bisect_left(self._order, key, key=self._keys.__getitem__) + number
        return (
            self._order[position] if position < len(self._order) and self._keys[self._order[position]] == key else None
        )

    @cached_property
    def _order(self) -> "array[int]":
        return array("I", sorted(range(len(self._keys)), key=self._keys.__getitem__))


class Tasks:
    """Each is added in its turn, and then all are `closed`."""

    def __init__(self) -> None:
        self._questions = bytearray()
        self._rows = array("Q")
        self._hashed = hashlib.sha256(b"[")
        self._numbers: array[int] | None = None
        self.rejections: dict[int, tuple[Rejection, int]] = {}
        """The items that were stopped between a bad reply and its repair, and which retry that is."""
        self.is_closed = False

    def add(self, question: str, row_id: str) -> None:
        """The question is empty if there is nothing to ask."""
        self._hashed.update(f'{"," if self._rows else ""}"{question}"'.encode())
        self._questions += bytes.fromhex(question or "0" * 32)
        self._rows.append(int(row_id or "0", 16))

    def close(self) -> None:
        self._hashed.update(b"]")
        self.digest, self.is_closed = self._hashed.hexdigest()[:32], True
        self.equal_questions = _Repeats(memoryview(self._questions).cast("Q")[::2])
        self.equal_rows = _Repeats(self._rows)

    def question(self, index: int) -> str:
        return self._questions[16 * index : 16 * index + 16].hex()

    def has_question(self, index: int) -> bool:
        return any(self._questions[16 * index : 16 * index + 16])

    def row_id(self, index: int) -> str:
        return f"{self._rows[index]:016x}"

    def place(self, index: int) -> bytes:
        """The last level of a packed place."""
        return (self._rows[index] << 32 | self.equal_rows.number(index)).to_bytes(LEVEL_BYTES)

    def index_of(self, level: str) -> int | None:
        """Of the row at this last level of a place."""
        row_id, _, occurrence = level.partition(".")
        return self.equal_rows.index(int(row_id, 16), int(occurrence))

    def has_row(self, level: str) -> bool:
        return self.index_of(level) is not None

    def attempts_made(self, index: int) -> int:
        return self._numbers[index] if self._numbers else 0

    def note_attempts(self, index: int, number: int) -> None:
        self._numbers = self._numbers or array("I", bytes(4 * len(self._rows)))
        self._numbers[index] = max(self._numbers[index], number)

    def ref(self, index: int) -> TaskRef:
        sample, occurrence = self.equal_questions.number(index), self.equal_rows.number(index)
        return TaskRef(
            index, self.question(index), sample, self.row_id(index), occurrence, self.attempts_made(index) + 1
        )
