"""The lines of a CSV file or a sheet, before it is known which of them are rows."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from wf_resources.values import Json

DATA = re.compile(r".{100,}|[-+$€£]?\d[\d\s.,:/%TZ+-]*|\S+@\S+\.\w+|https?://\S+", re.DOTALL)
YEAR = re.compile(r"(19|20)\d\d")
_BLANK = " \t\n\xa0\u200b\ufeff\x1a"


class Record(NamedTuple):
    """A line of cells, not all empty."""

    line: int
    cells: list[Json]
    after_gap: bool

    @property
    def filled(self) -> list[str]:
        return [text for text in map(label_of, self.cells) if text]

    def at(self, place: int) -> str:
        return label_of(self.cells[place]) if place < len(self.cells) else ""


class Merge(NamedTuple):
    """Cells that a sheet shows as one. Lines count from 1 and places from 0."""

    first_line: int
    first_place: int
    last_line: int
    last_place: int


def records(lines: Iterable[tuple[int, list[Json]]]) -> Iterator[Record]:
    after_gap = False
    for line, cells in lines:
        for cell in cells:
            if cell is not None and (type(cell) is not str or cell.strip(_BLANK)):
                yield Record(line, cells, after_gap)
                after_gap = False
                break
        else:
            after_gap = True


def label_of(cell: Json) -> str:
    return "" if cell is None else str(cell).strip(_BLANK)


def looks_like_header(record: Record) -> bool:
    """Whether it holds only words: no number, date or address."""
    first, *others = record.filled
    return not DATA.fullmatch(first) and all(YEAR.fullmatch(text) or not DATA.fullmatch(text) for text in others)


def unmerged(found: Iterable[Record], merges: Iterable[Merge], width: int) -> Iterator[Record]:
    """With the value of a merged cell in each of its cells, as far as the table is wide."""
    coming = sorted(merges, reverse=True)
    begun: list[tuple[Merge, Json]] = []
    for record in found:
        begun = [(merge, value) for merge, value in begun if merge.last_line >= record.line]
        while coming and coming[-1].first_line <= record.line:
            merge = coming.pop()
            if merge.first_line == record.line and record.at(merge.first_place):
                begun.append((merge, record.cells[merge.first_place]))
        cells = record.cells + [None] * (width - len(record.cells))
        for merge, value in begun:
            places = range(merge.first_place, min(merge.last_place + 1, width))
            cells[places.start : places.stop] = [value] * len(places)
        yield record._replace(cells=cells)
