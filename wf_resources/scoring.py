"""How well answers agree with what was wanted."""

import contextlib
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import NamedTuple

from wf_resources.numerals import is_code, readings
from wf_resources.values import Json, decode, encode

_Z = 1.959963984540054
"""Leaves 2.5% of a normal distribution on each side."""
_DECIMAL = re.compile(r"-?(0|[1-9][0-9]*)\.[0-9]+")
_NOT_A_UNIT = re.compile(r"[\d\s.,'()+-]")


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
            return None if (part := field_of(row, outer)) is None else field_of(part, inner)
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


class Mark(NamedTuple):
    """How a row has done. The values are spelt out, and a right one as the answer has it."""

    right: bool | None
    """None if nothing is wanted of it."""
    got: tuple[str, ...] = ()
    want: tuple[str, ...] = ()


@dataclass(frozen=True)
class Rules:
    """What a `score` step says."""

    got: list[str]
    want: list[str]
    tolerance: Json = 0
    blank: str | None = None
    any_order: bool = False

    def of_row(self, row: dict[str, Json]) -> Mark:
        return self.mark(None if row.get("_error") else fields_of(row, self.got), fields_of(row, self.want))

    def mark(self, got: Sequence[Json] | None, want: Sequence[Json]) -> Mark:
        """With no `got`, the row has failed."""
        pairs, are_right = [], []
        for name, ours, theirs in zip(self.got, got or [None] * len(want), want, strict=True):
            given, wanted = spelling(ours), spelling(theirs)
            if wanted or self.blank == "none":
                tolerance = self.tolerance.get(name, 0) if isinstance(self.tolerance, dict) else self.tolerance
                are_right.append(got is not None and self._same(ours, theirs, tolerance))
                pairs.append((given, given if are_right[-1] else wanted))
            else:
                pairs.append(("", ""))
        return Mark(all(are_right), *zip(*pairs, strict=True)) if are_right else Mark(None)

    def _same(self, got: Json, want: Json, tolerance: Json) -> bool:
        if normal(got) == normal(want):
            return True
        got, want = _built_like(got, want), _built_like(want, got)
        if isinstance(got, dict) and isinstance(want, dict):
            return all(self._same(got.get(name), want.get(name), tolerance) for name in {*got, *want})
        if isinstance(got, list) and isinstance(want, list):
            if not self.any_order:
                return len(got) == len(want) and all(map(self._same, got, want, [tolerance] * len(got)))
            ours, theirs = set(map(normal, got)), set(map(normal, want))
            return all(normal(g) in theirs or any(self._same(g, w, tolerance) for w in want) for g in got) and all(
                normal(w) in ours or any(self._same(g, w, tolerance) for g in got) for w in want
            )
        return _are_close(got, want, tolerance)


def _built_like(value: Json, other: Json) -> Json:
    """A sheet's cell holds a list or a mapping as JSON, and a list also as its values with commas between them."""
    if not (isinstance(value, str | None) and isinstance(other, list | dict)):
        return value
    with contextlib.suppress(ValueError):
        if type(built := decode(value or "")) is type(other):
            return built
    return [part for part in (value or "").split(",") if part.strip()] if isinstance(other, list) else value


def _are_close(got: Json, want: Json, tolerance: Json) -> bool:
    ours, theirs = _numbers(got), _numbers(want)
    if isinstance(got, str) and isinstance(want, str):
        # Neither tells how the other means 1,250, and $30 are not €30.
        units = {_NOT_A_UNIT.sub("", got), _NOT_A_UNIT.sub("", want)} - {""}
        if len(units) > 1 or (len(ours) > 1 and len(theirs) > 1):
            return False
        ours, theirs = ({max(each, key=abs)} if each else each for each in (ours, theirs))
    is_share, reach = isinstance(tolerance, str), Decimal(str(tolerance).rstrip(" %"))
    return any(abs(g - w) <= (abs(w) * reach / 100 if is_share else reach) for g in ours for w in theirs)


def _numbers(value: Json) -> set[Decimal]:
    """Those that the value can be read as."""
    if isinstance(value, str):
        return set() if is_code(value) else set(readings(value).values())
    return {Decimal(repr(value))} if type(value) in (int, float) else set()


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
        self._confused: Counter[tuple[str, str]] = Counter()
        self._wrong: list[int] = []
        self._skipped = self._hits = self._values_given = self._values_wanted = 0

    def add(self, index: int, mark: Mark, times: int = 1) -> None:
        """`times`: how many rows like it this one stands for."""
        if mark.right is None:
            self._skipped += times
            return
        wanted, given = label(mark.want), label(mark.got)
        self._pairs[wanted, given] += times
        for ours, theirs in zip(mark.got, mark.want, strict=True):
            self._hits += times * (bool(ours) and ours == theirs)
            self._values_given += times * bool(ours)
            self._values_wanted += times * bool(theirs)
        if wanted and wanted not in self._spellings:
            self._spellings[wanted] = " / ".join(mark.want)
        # An answer is spelt as its shape has it, which is what an `expect` will name.
        if given and given not in self._answered:
            self._answered.add(given)
            self._spellings[given] = " / ".join(mark.got)
        if not mark.right:
            self._confused[wanted, given] += times
            self._wrong.append(index)

    def result(self) -> dict[str, Json]:
        count, spelt = self._pairs.total(), self._spellings
        correct, overall = count - self._confused.total(), _figures(self._hits, self._values_wanted, self._values_given)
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
            "skipped": self._skipped,
            **{name: overall[name] if count else None for name in ("precision", "recall", "f1")},
            "labels": {spelt[n]: _figures(self._pairs[n, n], wanted[n], given[n]) for n in sorted(spelt)},
            "confusions": [
                {"want": spelt.get(want), "got": spelt.get(got), "count": number}
                for (want, got), number in self._confused.most_common()
            ],
            "wrong": self._wrong,
        }


def _figures(hits: int, wanted: int, given: int) -> dict[str, Json]:
    return {
        "count": wanted,
        "precision": hits / given if given else 0.0,
        "recall": hits / wanted if wanted else 0.0,
        "f1": 2 * hits / (wanted + given) if hits else 0.0,
    }
