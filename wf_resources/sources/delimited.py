"""CSV and TSV."""

import contextlib
import csv
import itertools
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple, TextIO

from wf_resources.sources.base import Warn
from wf_resources.sources.limits import MAX_BYTES, Unreadable
from wf_resources.sources.options import PathOptions
from wf_resources.sources.tables import SAMPLE, Record, Table, count_titles, looks_like_header, records

# In the order that settles a tie: the later ones are more at home inside a cell.
_DELIMITERS = "\t;,|"
_ONE_COLUMN = "\x1f"
_SEP_LINE = re.compile(r'\ufeff?"?sep=(.)"?[,;\t ]*\n?', re.IGNORECASE)

csv.field_size_limit(MAX_BYTES)


class Dialect(NamedTuple):
    delimiter: str
    padded: bool = False
    """A space follows each delimiter."""
    quoted: bool = True


def delimited_table(file: TextIO, options: PathOptions, warn: Warn) -> Table:
    start = list(itertools.islice(file, 10 * SAMPLE))
    stated = options.delimiter
    first_line = 1
    if start and (announced := _SEP_LINE.fullmatch(start[0])):
        stated = stated or announced[1]
        start, first_line = start[1:], 2
    dialect = _detect(start, stated, options, first_line, warn)
    if dialect.delimiter == "\t" and (line := _broken_quote(file, dialect, warn)):
        # Many programs write tab-separated text with no quoting at all.
        warn(f"the quote on line {line} does not enclose a cell, so all quotes are read as text.")
        dialect = dialect._replace(quoted=False)
    file.seek(0)
    lines = itertools.islice(file, first_line - 1, None)
    return Table(records(_parse(lines, dialect, first_line)), options, warn, empty="")


def _parse(lines: Iterable[str], dialect: Dialect, first_line: int) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(
        lines,
        delimiter=dialect.delimiter,
        skipinitialspace=dialect.padded,
        quoting=csv.QUOTE_MINIMAL if dialect.quoted else csv.QUOTE_NONE,
        strict=True,
    )
    line = first_line
    try:
        for cells in reader:
            yield line, cells
            line = first_line + reader.line_num
    except csv.Error as error:
        raise Unreadable(
            "a quote in this row is not closed at the end of its cell. "
            'Close it, and write each quote inside a quoted cell twice ("").',
            line,
        ) from error


def _broken_quote(file: TextIO, dialect: Dialect, warn: Warn) -> int | None:
    file.seek(0)
    if not any('"' in line for line in file):
        return None
    file.seek(0)
    try:
        doubtful = [line for line, cells in _parse(file, dialect, 1) if _holds_rows(cells)]
    except Unreadable as error:
        return error.line
    if doubtful:
        warn(
            f"the quoted cell on line {doubtful[0]} holds what look like further rows. If they are, remove its quotes."
        )
    return None


def _holds_rows(cells: list[str]) -> bool:
    """Two stray quotes make one cell of all the lines between them."""
    return any("\t" in cell and cell.count("\t") == cell.count("\n") * (len(cells) - 1) for cell in cells)


def _sample(start: list[str], dialect: Dialect, first_line: int) -> list[Record]:
    sample = []
    with contextlib.suppress(Unreadable):
        for record in itertools.islice(records(_parse(start, dialect, first_line)), SAMPLE):
            sample.append(record)
    return sample


def _detect(start: list[str], stated: str | None, options: PathOptions, first_line: int, warn: Warn) -> Dialect:
    """The delimiter under which most rows are as wide as their header."""
    ranked = []
    for rank, delimiter in enumerate(stated or _DELIMITERS):
        if not any(delimiter in line for line in start):
            continue
        sample = _sample(start, Dialect(delimiter), first_line)
        titles = _count_above_header(sample, options)
        if titles == len(sample) or len(sample[titles].cells) < 2:
            continue
        header = sample[titles]
        padded = delimiter != " " and all(cell.startswith(" ") for cell in header.cells[1:] if cell)
        padded = padded and any(header.cells[1:])
        if padded:
            sample = _sample(start, Dialect(delimiter, padded), first_line)
        widths = range(len(header.filled), len(header.cells) + 2)
        fitting = sum(len(record.cells) in widths for record in sample[titles:])
        if stated or options.header or not titles or _is_table_below(sample, titles, padded):
            ranked.append(((-fitting, header.line, padded, -len(header.cells), rank), Dialect(delimiter, padded)))
    if ranked or stated:
        return min(ranked)[1] if ranked else Dialect(str(stated))
    for record in _sample(start, Dialect(","), first_line):
        if len(record.cells) > 1:
            warn(
                f"it is read as one column, so the comma on line {record.line} is text. "
                "If it has more columns, set `delimiter` and `header`."
            )
            break
    return Dialect(_ONE_COLUMN)


def _count_above_header(sample: list[Record], options: PathOptions) -> int:
    if options.header is None:
        return count_titles(sample) if sample else 0
    return 0 if isinstance(options.header, list) else sum(record.line < options.header for record in sample)


def _is_table_below(sample: list[Record], titles: int, padded: bool) -> bool:
    """Tells a table under a title from one column whose text holds the delimiter."""
    header, *rows = sample[titles:]
    uncut = sum(len(row.cells) == 1 for row in rows)
    if uncut * 2 > len(rows):
        return False
    if header.after_gap or len(sample[0].cells) > 1:
        return True
    if not rows or uncut * 3 > len(rows):
        return False
    reads_like_prose = padded or any(len(cell.split()) > 4 for cell in header.cells)
    return not (reads_like_prose and looks_like_header(rows[0]))
