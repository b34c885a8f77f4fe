"""Not every line below a header is a row: there may be totals, footnotes, the header again, or another table."""

import itertools
from collections import deque
from collections.abc import Callable, Iterator, Sequence

from wf_resources.sources.base import Warn
from wf_resources.sources.limits import Unreadable
from wf_resources.sources.tables.records import DATA, Record, label_of, looks_like_header
from wf_resources.sources.tables.totals import Totals
from wf_resources.values import Json

_RECENT = 20
_AHEAD = 10
_LINES_NAMED = 10
_NO_VALUE = {"-", "–", "?", "n/a", "na", "#n/a", "none", "null", "nan", "unknown", "tbd"}


class TableBody:
    def __init__(
        self, read: Callable[[], Iterator[Record]], header: list[Json] | None, warn: Warn, *, may_end_early: bool
    ) -> None:
        """`may_end_early`: the user has chosen this table, so a second one is no error."""
        self._read, self._header, self._warn, self._may_end_early = read, header, warn, may_end_early
        self._recent: deque[Record] = deque(maxlen=_RECENT)
        self._skipped: dict[str, list[int]] = {}

    def rows(self, found: Iterator[Record]) -> Iterator[Record]:
        ahead: deque[Record] = deque()
        totals = None
        while record := ahead.popleft() if ahead else next(found, None):
            if self._repeats_header(record.cells):
                self._skip("the header is repeated", record)
                continue
            if record.after_gap and self._recent and self._header:
                ahead.extend(itertools.islice(found, _AHEAD - len(ahead)))
                if self._ends_at([record, *ahead]):
                    break
            if totals is None:
                totals = Totals(self._again(record.line))
                if Totals(self._again(record.line)).heads(record):
                    totals = Totals(self._again(record.line + 1))
                    self._skip("there are totals", record)
                    continue
            if totals.is_total(record):
                self._skip("there are totals", record)
                continue
            self._recent.append(record)
            yield record
        for what, lines in self._skipped.items():
            named = ", ".join(map(str, lines[:_LINES_NAMED])) + (" and more" if lines[_LINES_NAMED:] else "")
            self._warn(f"{what} on line {named}, which is skipped.")

    def _again(self, line: int) -> Iterator[Record]:
        for record in self._read():
            if record.line >= line and not self._repeats_header(record.cells):
                yield record

    def _skip(self, what: str, record: Record) -> None:
        if len(lines := self._skipped.setdefault(what, [])) <= _LINES_NAMED:
            lines.append(record.line)

    def _repeats_header(self, cells: list[Json]) -> bool:
        header = self._header
        # Files that were joined end to end each bring their byte order mark.
        return (
            header is not None
            and len(cells) > 1
            and cells[1:] == header[1:]
            and label_of(cells[0]) == label_of(header[0])
        )

    def _ends_at(self, rest: list[Record]) -> bool:
        """Judges the lines after an empty one."""
        if len(rest) <= _AHEAD and all(map(_is_footnote, rest)) and all(len(row.filled) > 1 for row in self._recent):
            for record in rest:
                self._skip("there is a note", record)
            return True
        if len(rest[0].filled) == 1:  # It may be the next table's title.
            rest = rest[1:]
        if len(rest) < 2 or not self._starts_table(*rest[:2]):
            return False
        found = f'a second table starts here ("{", ".join(rest[0].filled)[:60]}")'
        if not self._may_end_early:
            advice = "Set `header` to the line of the one that you want. If it is a row, remove the empty line above."
            raise Unreadable(f"{found}. {advice}", rest[0].line)
        self._warn(f"line {rest[0].line}: {found}, and is not read.")
        return True

    def _starts_table(self, header: Record, row: Record) -> bool:
        own = self._header or []
        if len(header.filled) < 2 or not looks_like_header(header) or self._repeats_header(header.cells):
            return False
        for place in range(len(header.cells)):
            word = header.at(place)
            if not word or word.lower() in _NO_VALUE or DATA.fullmatch(word):
                continue
            above = [_is_figure(text) for record in self._recent if (text := record.at(place))]
            if above and all(above):
                return True
            is_unnamed = place >= len(own) or not label_of(own[place])
            if (above and not any(above) and _is_figure(row.at(place))) or (is_unnamed and not above and row.at(place)):
                return True
        return False


def _is_figure(text: str) -> bool:
    return len(text) < 100 and bool(DATA.fullmatch(text))


def _is_footnote(record: Record) -> bool:
    first, *others = record.filled
    return not others and (first.startswith(("*", "#", "©")) or ": " in first or len(first.split()) > 3)


def check_one_wide(header: list[Json], rows: Sequence[Record]) -> None:
    """Refuses two tables side by side: an empty column parts them, and one of them ends before the other."""
    names = list(map(label_of, header))
    for gap in (place for place in range(2, len(names) - 2) if not names[place] and names[place + 1]):
        if sum(map(bool, names[:gap])) < 2 or any(row.at(gap) for row in rows):
            continue
        for side in (slice(gap), slice(gap, None)):
            has_values = [any(map(label_of, row.cells[side])) for row in rows]
            if 1 < (length := sum(has_values)) < len(rows) and all(has_values[:length]):
                raise Unreadable(
                    f'it has a second table beside the first, from the column "{names[gap + 1]}" on. '
                    "Give each a sheet of its own. If they are one table, set `header` to its line."
                )
