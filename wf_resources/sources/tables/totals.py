"""Tells a row of totals from a row that only has the word in it."""

import re
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from decimal import Decimal

from wf_resources.numerals import readings
from wf_resources.sources.tables.records import Record

_WORD = (
    r"(?:(?:grand|sub|sous)[ -]?)?total(?:s|e|es|en)?|totaa?l|sum|summa|suma|(?:zwischen|gesamt)?summe|(?:ins)?gesamt"
    r"|gesamtergebnis|razem|celkem|toplam|итого|всего|合計|合计|总计|小計|小计"
)
_ALONE = re.compile(rf"\W*(?:{_WORD})\W*", re.IGNORECASE)
_AMONG_WORDS = re.compile(rf"\b(?:{_WORD})\b", re.IGNORECASE)
_LABEL_PLACES = 4
_LONGEST_LABEL = 40
_MOST_LEVELS = 100


@dataclass
class _Sums:
    """Of the rows so far: for each place and decimal mark."""

    count: int = 0
    of: dict[tuple[int, str], Decimal] = field(default_factory=dict)

    def add(self, record: Record) -> None:
        self.count += 1
        for place in range(len(record.cells)):
            for mark, number in _readings(record, place).items():
                self.of[place, mark] = self.of.get((place, mark), 0) + number


class Totals:
    """Adds up rows of its own, and only once a label asks for it, so a file with none is read once."""

    def __init__(self, body: Iterator[Record]) -> None:
        self._body = body
        self._sums = _Sums()
        self._starts: deque[_Sums] = deque(maxlen=_MOST_LEVELS)
        """The sums at each earlier total, where a subtotal's rows may start."""
        self._above: Record | None = None

    def is_total(self, record: Record) -> bool:
        """Records must come in their order."""
        if (place := _label_place(record)) is None:
            return False
        for earlier in self._body:
            if earlier.line >= record.line:
                break
            self._add(earlier)
        is_plain = bool(_ALONE.fullmatch(record.at(place)))
        if self._above and not is_plain:  # "North total" leaves cells empty, as "Total Wine" does not.
            is_plain = len(record.filled) < len(self._above.filled)
        if any(self._is_sum(record, place, start, is_plain=is_plain) for start in (_Sums(), *self._starts)):
            self._starts.append(_Sums(self._sums.count, dict(self._sums.of)))
            return True
        self._add(record)
        return False

    def heads(self, first: Record) -> bool:
        """Whether the first row is the total of all that follow. It uses up the body."""
        if (place := _label_place(first)) is None or not _ALONE.fullmatch(first.at(place)):
            return False
        for record in self._body:
            if _label_place(record) is None:
                self._add(record)
        return self._sums.count > 1 and self._is_sum(first, place, _Sums(), is_plain=True)

    def _add(self, record: Record) -> None:
        self._sums.add(record)
        self._above = record

    def _is_sum(self, record: Record, label: int, start: _Sums, *, is_plain: bool) -> bool:
        count = self._sums.count - start.count
        sums, others = [], 0
        for place in range(len(record.cells)):
            found = _readings(record, place)
            if found and place < label:  # It has a number of its own, as rows do.
                return False
            added = {mark: self._sums.of.get((place, mark), 0) - start.of.get((place, mark), 0) for mark in found}
            if matched := [n for mark, n in found.items() if n and abs(added[mark] - n) <= _rounding(n, count)]:
                sums.append(abs(matched[0]))
            else:
                others += bool(found)
        # Small numbers add up by chance: 3 follows 1 and 2. A real total may also have averages beside it.
        is_chance = max(sums, default=0) < 10 and (others or not is_plain)
        return bool(sums) and not is_chance and count > (0 if is_plain else 1)


def _label_place(record: Record) -> int | None:
    for place, cell in enumerate(record.cells[:_LABEL_PLACES]):
        if type(cell) is str and len(cell) < _LONGEST_LABEL and not cell.isdigit() and _AMONG_WORDS.search(cell):
            return place
    return None


def _readings(record: Record, place: int) -> dict[str, Decimal]:
    found = readings(record.at(place).removesuffix("%"))
    return found if isinstance(record.cells[place], str) or not found else dict.fromkeys(".,", found["."])


def _rounding(total: Decimal, count: int) -> Decimal:
    """How far a total may be off, if it and its parts were rounded for show."""
    unit = Decimal(1).scaleb(max(int(total.as_tuple().exponent), -6))
    return min(unit * (count + 1) / 2, abs(total) / 1000)
