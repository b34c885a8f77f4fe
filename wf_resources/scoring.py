"""How well answers agree with what was wanted."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from decimal import Decimal

from wf_resources.numerals import as_json_number, is_code, readings
from wf_resources.values import Json, encode

_Z = 1.959963984540054
"""Leaves 2.5% of a normal distribution on each side."""
_DECIMAL = re.compile(r"-?(0|[1-9][0-9]*)\.[0-9]+")


def spelling(value: Json) -> str:
    """As people would write it. Nothing is the empty text."""
    if isinstance(value, str):
        return value.strip()
    if isinstance(value, float):
        return format(Decimal(repr(value)).normalize(), "f")
    return "" if value is None else encode(value).decode()


def normal(value: Json) -> str:
    """Equal for values that differ only in letter case, in outer spaces, or in being a number or its text."""
    text = spelling(value).casefold()
    if _DECIMAL.fullmatch(text):
        return text.rstrip("0").rstrip(".")
    return text if text.isascii() else unicodedata.normalize("NFC", text)


def field_of(row: Json, name: str) -> Json:
    """In any letter case, and through dots. Raises KeyError."""
    if isinstance(row, dict):
        if name in row:
            return row[name]
        for key in row:
            if key.casefold() == name.casefold():
                return row[key]
        outer, dot, inner = name.partition(".")
        if dot:
            return field_of(field_of(row, outer), inner)
    raise KeyError(name)


def has_field(row: Json, name: str) -> bool:
    try:
        field_of(row, name)
    except KeyError:
        return False
    return True


def fields_of(row: Json, names: Sequence[str]) -> list[Json]:
    """None for each that the row lacks."""
    values = []
    for name in names:
        try:
            values.append(field_of(row, name))
        except KeyError:
            values.append(None)
    return values


def _beside(values: Sequence[Json], others: Sequence[Json]) -> list[Json]:
    """A text such as $1,250.00 becomes the number that it is compared with, if it can be read as that."""

    def read(value: Json, other: Json) -> Json:
        is_typed = isinstance(value, str) and type(other) in (int, float) and not is_code(value)
        return other if is_typed and other in map(as_json_number, readings(value).values()) else value

    return [read(value, other) for value, other in zip(values, others, strict=True)]


def verdict(got: Sequence[Json], want: Sequence[Json]) -> bool | None:
    """Whether each wanted value was got. None if none is wanted."""
    got, want = _beside(got, want), _beside(want, got)
    pairs = [(normal(ours), wanted) for ours, theirs in zip(got, want, strict=True) if (wanted := normal(theirs))]
    return all(ours == wanted for ours, wanted in pairs) if pairs else None


def label(values: Sequence[Json]) -> str:
    """One text for the values of a row's scored fields."""
    return " / ".join(map(normal, values)) if any(map(normal, values)) else ""


def wilson(correct: int, count: int) -> tuple[float, float]:
    """The 95% interval of a share."""
    middle = (correct + _Z**2 / 2) / (count + _Z**2)
    reach = _Z * math.sqrt(correct * (count - correct) / count + _Z**2 / 4) / (count + _Z**2)
    return 0.0 if correct == 0 else middle - reach, 1.0 if correct == count else middle + reach


def sign_test(better: int, worse: int) -> float:
    """How often chance alone would split the changed rows this unevenly: McNemar's exact test, two-sided."""
    changed = better + worse
    whole = math.lgamma(changed + 1) - changed * math.log(2)
    tail = (whole - math.lgamma(k + 1) - math.lgamma(changed - k + 1) for k in range(min(better, worse) + 1))
    return min(1.0, 2 * sum(map(math.exp, tail)))


class Tally:
    """Takes rows one at a time, and holds only counts and the indexes of the wrong ones."""

    def __init__(self) -> None:
        self._pairs: Counter[tuple[str, str]] = Counter()
        self._spellings: dict[str, str] = {}
        self._answered: set[str] = set()
        self._wrong: list[int] = []

    def add(self, index: int, got: Sequence[Json], want: Sequence[Json], times: int = 1) -> None:
        """`times`: how many rows like it this one stands for."""
        if (is_right := verdict(got, want)) is None:
            return
        got, want = _beside(got, want), _beside(want, got)
        # A field of which nothing is wanted does not count.
        got = [ours if normal(theirs) else None for ours, theirs in zip(got, want, strict=True)]
        wanted, given = label(want), label(got)
        self._pairs[wanted, given] += times
        if wanted not in self._spellings:
            self._spellings[wanted] = " / ".join(map(spelling, want))
        # An answer is spelt as its shape has it, which is what an `expect` will name.
        if given and given not in self._answered:
            self._answered.add(given)
            self._spellings[given] = " / ".join(map(spelling, got))
        if not is_right:
            self._wrong.append(index)

    def add_lost(self, index: int) -> None:
        """A row that failed and left nothing, not even what was wanted."""
        self._pairs["", ""] += 1
        self._wrong.append(index)

    def result(self) -> dict[str, Json]:
        count, spelt = self._pairs.total(), self._spellings
        correct = sum(number for (want, got), number in self._pairs.items() if want and want == got)
        wanted: Counter[str] = Counter()
        given: Counter[str] = Counter()
        for (want, got), number in self._pairs.items():
            wanted[want] += number
            given[got] += number
        low, high = wilson(correct, count) if count else (None, None)
        return {
            "count": count,
            "correct": correct,
            "accuracy": correct / count if count else None,
            "low": low,
            "high": high,
            "labels": {spelt[n]: _figures(self._pairs[n, n], wanted[n], given[n]) for n in sorted(spelt)},
            "confusions": [
                {"want": spelt.get(want), "got": spelt.get(got), "count": number}
                for (want, got), number in self._pairs.most_common()
                if want != got or not want
            ],
            "wrong": self._wrong,
        }


def _figures(hits: int, wanted: int, given: int) -> dict[str, Json]:
    return {
        "count": wanted,
        "precision": hits / given if given else 0.0,
        "recall": hits / wanted if wanted else 0.0,
        "f1": 2 * hits / (wanted + given),
    }
