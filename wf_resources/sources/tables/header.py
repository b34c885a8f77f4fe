"""From the records of a CSV file or a sheet to rows: finds the header, and accounts for every line."""

import itertools
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from wf_resources.sources.base import Warn
from wf_resources.sources.files.options import PathOptions
from wf_resources.sources.limits import Unreadable
from wf_resources.sources.tables.body import TableBody, check_one_wide
from wf_resources.sources.tables.records import DATA, YEAR, Merge, Record, label_of, looks_like_header, unmerged
from wf_resources.values import Json

SAMPLE = 100
"""How many records are looked at to find the header."""
_MOST_TITLES = 20
_NUMBER = re.compile(r"[-+$€£]?\s?\.?\d[\d\s.,:/%eETZ+$€£-]*")
_MEASURE = r"[kcmµunMGT]?(?:[gmlLsVANJB]|Hz|Wh?|Pa|mol|bar|cal)[23²³]?|[hdtK]|hrs?|min|sec|oz|lbs?|ft|in|mi|°[CF]?"
_UNIT = re.compile(
    rf"[(\[].{{1,20}}[)\]]|(?:in )?(?:{_MEASURE}|[%$€£¥#]|USD|EUR|GBP|CHF|JPY|ppm|rpm|mph|psi|deg ?[CF]?"
    r"|(?i:units?|pcs|pieces|count|percent|(?:second|minute|hour|day|week|month|year)s?|[ymd]{2,4}(?:[-/.][ymd]{2,4})+))"
    r"(?:/\w{1,5})?"
)
_HELD = 10_000
"""The first rows wait, in case a column with no name turns out to have data."""
_ADDRESS = re.compile(r"\S+@\S+\.\w+|https?://\S+")


def _is_note(record: Record) -> bool:
    """A line such as `Sales in May`, `Exported:,2026-01-01` or `# made by a script, do not edit`."""
    first, *others = record.filled
    return not others or first.startswith("# ") or (len(others) == 1 and first[-1] == ":" != others[0][-1])


def count_titles(sample: Sequence[Record]) -> int:
    """How many records stand above the header."""
    candidates = sample[: _MOST_TITLES + 1]
    notes = next((index for index, record in enumerate(candidates) if not _is_note(record)), None)
    if notes is None or _is_remark(sample, notes):
        return _count_titles_of_one_column(sample)
    gap = next((index for index in range(notes + 1, len(candidates)) if candidates[index].after_gap), None)
    if gap and _are_titles(sample[notes:gap], sample[gap]):
        return gap
    if _tops_header(sample[notes], sample[notes + 1 :]):
        return notes + 1
    header = sample[notes]
    if notes and not header.after_gap and _is_header_like_a_note(sample[notes - 1], header):
        return notes - 1
    return notes if header.after_gap or len(header.filled) > 2 or looks_like_header(header) else 0


def _is_remark(sample: Sequence[Record], index: int) -> bool:
    """Whether this line is the odd one in a single column, with a remark typed beside its cell."""
    above, (line, *below) = sample[:index], sample[index:]
    if not above or len(line.filled) > 2 or any(record.after_gap for record in sample[1 : index + 1]):
        return False
    if any(len(record.filled) > 1 for record in above) or 2 * sum(len(row.filled) > 1 for row in below) > len(below):
        return False
    # Under a title of several words, it may as well be the header of a column that is still to be filled in.
    return index > 2 or " " not in above[0].filled[0]


def _is_header_like_a_note(note: Record, row: Record) -> bool:
    """Such as `# of items,name`, or `,text` where a data frame's index has no name."""
    if _is_sentence(note) or len(note.cells) != len(row.cells) or not looks_like_header(note):
        return False
    if len(note.filled) == 1:
        return _heads(note, row) and " " not in note.filled[0]
    return len(note.filled) == len(note.cells) and (note.filled[0].startswith("# of ") or not looks_like_header(row))


def _count_titles_of_one_column(sample: Sequence[Record]) -> int:
    """The lines have one cell, so only a comment's mark or a lone empty line tells a title from the header."""
    gaps = [index for index, record in enumerate(sample) if index and record.after_gap]
    if len(gaps) == 1 and gaps[0] <= 3 and " " in sample[0].filled[0] and " " not in sample[gaps[0]].filled[0]:
        return gaps[0]
    return next((index for index, record in enumerate(sample) if not record.filled[0].startswith("# ")), 0)


def _are_titles(above: Sequence[Record], header: Record) -> bool:
    """Judges lines of several cells that an empty line sets off from what may be the header."""
    if not looks_like_header(header) or _heads(above[0], header):
        return False
    if len(above) == 1 and _is_sentence(above[0]) and not _is_sentence(header):
        return True
    return all(len(title.filled) < len(header.filled) for title in above)


def _tops_header(upper: Record, below: Sequence[Record]) -> bool:
    """Whether this is a title or a row of merged group names, right above the only line with no data in it."""
    if len(below) < 2 or not looks_like_header(below[0]) or any(map(looks_like_header, below[1:])):
        return False
    lower = below[0]
    if len(upper.filled) < len(lower.filled) and not all(map(label_of, upper.cells)):
        return not _heads(upper, lower)
    return _is_sentence(upper) and not _is_sentence(lower)


def _heads(header: Record, row: Record) -> bool:
    """Whether this is a header whose first column has no name, as data frames are saved."""
    return not label_of(header.cells[0]) and len(header.filled) == len(row.filled) - 1 and looks_like_header(header)


def _is_sentence(record: Record) -> bool:
    """Whether the cells are a line of prose that was cut at its commas."""
    others = record.cells[1:]
    return bool(others) and all(isinstance(cell, str) and cell.startswith(" ") for cell in others)


def _count_units(first: Record, below: Sequence[Record]) -> tuple[int, int]:
    """In a row with no data, how many words stand above a column of numbers, and how many of those are units."""
    if not below or any(map(DATA.fullmatch, first.filled)):
        return 0, 0
    words = []
    for place, word in enumerate(map(label_of, first.cells)):
        column = [text for row in below if place < len(row.cells) and (text := label_of(row.cells[place]))]
        if word and column and not _NUMBER.fullmatch(word) and all(map(_NUMBER.fullmatch, column)):
            words.append(word)
    if set(first.filled) == {"-"}:
        return len(words), len(words)
    return len(words), sum(bool(_UNIT.fullmatch(word)) for word in words)


def _is_a_row(record: Record) -> bool:
    """Whether a line cannot be a header. Years can, and so can the numbers 0, 1, 2 of a data frame's columns."""
    first, *others = texts = record.filled
    if any(map(_ADDRESS.fullmatch, texts)):
        return True
    is_counting = bool(others) and texts == [str(place) for place in range(len(texts))]
    return (
        len(first) < 100 and bool(DATA.fullmatch(first) and record.at(0)) and not (YEAR.fullmatch(first) or is_counting)
    )


class HeadedRows:
    """The header is found at once; the rows are read when asked for. `empty` is what an empty cell holds."""

    def __init__(
        self,
        read: Callable[[], Iterator[Record]],
        options: PathOptions,
        warn: Warn,
        *,
        empty: str | None,
        merges: Sequence[Merge] = (),
    ) -> None:
        """`read` gives the records, each time from the start."""
        self._read, self._merges, found = read, merges, read()
        self._is_header_chosen = options.header is not None
        self._warn = warn
        self._empty = empty
        # A sheet does not store empty cells, so its rows may be of any length.
        self._is_sheet = empty is None
        self._pads = options.pad_rows or self._is_sheet
        self._header: list[Json] | None = None
        sample = list(itertools.islice(found, SAMPLE))
        self._body = itertools.chain(sample, found)
        if isinstance(options.header, list):
            labels = options.header
        elif not sample or options.header is False:
            labels = [""] * max((len(record.cells) for record in sample), default=0)
        else:
            labels = self._take_header(sample, options.header)
        self._labels = set(labels)
        self.columns = [label or self._name_for(place) for place, label in enumerate(labels)]
        # A column with no name counts once it has data, since spreadsheets save thousands of empty ones.
        self._used = {place: self.columns[place] for place, label in enumerate(labels) if label or not self._header}
        self._needed = max(self._used, default=0) + 1

    def _take_header(self, sample: list[Record], line: int | None) -> list[str]:
        if line:
            header = next((record for record in self._body if record.line >= line), None)
            if header is None or header.line != line:
                raise Unreadable("`header` names this line, but no row starts here.", line)
        else:
            *titles, header = itertools.islice(self._body, count_titles(sample) + 1)
            if self._has_second_line(header, sample):
                titles, header = [*titles, header], next(self._body)
            if titles:
                more = f" and {len(titles) - 1} more" if titles[1:] else ""
                self._warn(
                    f"line {header.line} is taken as the header, and what is above it is skipped: "
                    f'"{titles[0].filled[0][:60]}"{more}. Set `header` to a line\'s number to choose yourself.'
                )
            if _is_a_row(header):
                raise Unreadable(
                    f'this line ("{", ".join(header.filled)[:60]}") looks like data, not like a header. '
                    f"Set `header` to false or to a list of names, or to {header.line} if it is the header.",
                    header.line,
                )
        self._header = header.cells
        self._pass_units([record for record in sample if record.line > header.line], is_chosen=bool(line))
        # A name must be one that can be typed in a template.
        labels = [unicodedata.normalize("NFC", " ".join(name.split())) for name in self._names(header, sample)]
        for label, count in Counter(labels).items():
            if label and count > 1:
                raise Unreadable(f'the header repeats the column "{label}". Rename one of them.', header.line)
        return labels

    def _has_second_line(self, header: Record, sample: list[Record]) -> bool:
        """Whether this line names groups of columns, beside cells that span it and the next line."""
        spans = {merge.last_line - merge.first_line for merge in self._merges if merge.first_line == header.line}
        return spans == {0, 1} and any(record.line == header.line + 1 for record in sample)

    def _names(self, header: Record, sample: list[Record]) -> list[str]:
        """In a header of two lines, a column outside any group has its name in a cell that spans both."""
        names = dict(enumerate(map(label_of, header.cells)))
        above = {record.line: record for record in sample if record.line < header.line}
        for merge in self._merges:
            if merge.first_line in above and merge.last_line >= header.line:
                names[merge.first_place] = above[merge.first_line].at(merge.first_place)
        counts = Counter(names.values())
        for merge in self._merges:
            # Groups may repeat their columns' names, as in May and June under both Sold and Returned.
            if merge.first_line in above and merge.last_line == header.line - 1:
                for place, name in names.items():
                    if name and counts[name] > 1 and merge.first_place <= place <= merge.last_place:
                        names[place] = f"{above[merge.first_line].at(merge.first_place)} {name}"
        return [names.get(place, "") for place in range(max(names) + 1)]

    def _pass_units(self, rows: list[Record], *, is_chosen: bool) -> None:
        words, units = _count_units(rows[0], rows[1:]) if rows else (0, 0)
        if not units and (words < 2 or len(rows) < 3):
            return
        found = f'line {rows[0].line} ("{", ".join(rows[0].filled)[:60]}") looks like units'
        # A row with a name in it may be a real one whose number is missing.
        if not is_chosen and all(_UNIT.fullmatch(text) or text == "-" for text in rows[0].filled):
            next(self._body)
            self._warn(f"{found}, and is skipped. To keep it, set `header` to the header's line.")
        else:
            self._warn(f"{found} or a second header. It is read like any other row.")

    def _name_for(self, place: int) -> str:
        name = f"column_{place + 1}"
        while name in self._labels:
            name += "_"
        return name

    def rows(self) -> Iterator[dict[str, Json]]:
        rows, named = self._rows(), len(self._used)
        if self._is_sheet or named < len(self.columns):
            held = list(itertools.islice(rows, None if self._is_sheet else _HELD))
            if len(self._used) > named:
                self._used = dict(sorted(self._used.items()))
                held = [{name: row.get(name, self._empty) for name in self._used.values()} for row in held]
            named = len(self._used)
            yield from held
        yield from rows
        if late := list(self._used.values())[named:]:
            self._warn(f"{late[0]} has no name, and no data in the first rows, which lack it. Give it a name.")

    def _rows(self) -> Iterator[dict[str, Json]]:
        named = len(self._used)
        body = TableBody(self._read, self._header, self._warn, may_end_early=self._is_header_chosen)
        found = body.rows(self._body)
        if self._is_sheet and self._header and not self._is_header_chosen:
            check_one_wide(self._header, held := list(found))
            found = iter(held)
        if self._merges:
            found = unmerged(found, self._merges, len(self.columns))
        for line, cells, _ in found:
            if len(cells) == named == self._needed == len(self._used):
                yield dict(zip(self.columns, cells, strict=False))
            else:
                yield self._irregular_row(line, cells)

    def _irregular_row(self, line: int, cells: list[Json]) -> dict[str, Json]:
        counts = f"this row has {len(cells)} cell{'s' * (len(cells) > 1)}, but the header has {self._needed}."
        if len(cells) < self._needed and not self._pads:
            raise Unreadable(f"{counts} Mend the row, or set `pad_rows: true` to fill it with empty cells.", line)
        for place, cell in enumerate(cells):
            if cell != self._empty and place not in self._used and label_of(cell):
                if place >= len(self.columns) and not self._is_sheet:
                    advice = "Put quotes around a cell that holds the delimiter, or set `delimiter` or `header`."
                    raise Unreadable(f"{counts} {advice}", line)
                self._used[place] = self._name_for(place)
        return {name: cells[place] if place < len(cells) else self._empty for place, name in self._used.items()}
