"""CSV and TSV."""

import contextlib
import csv
import itertools
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from wf_resources.sources.base import Warn
from wf_resources.sources.files.options import PathOptions
from wf_resources.sources.files.text import TextFile
from wf_resources.sources.limits import Unreadable
from wf_resources.sources.tables.formulas import unguarded
from wf_resources.sources.tables.header import SAMPLE, HeadedRows, count_titles
from wf_resources.sources.tables.records import Record, looks_like_header, records

SNIFFED = 4 * 2**20
"""How much of a file is looked at before its first row is given."""
# In the order that settles a tie: the later ones are more at home inside a cell.
_DELIMITERS = "\t;,|"
_ONE_COLUMN = "\x1f"
_SEP_LINE = re.compile(r'\ufeff?"?sep=(.)"?[,;\t ]*\n?', re.IGNORECASE)

# Without a limit, one quote that is never closed would bring all of a huge file into memory.
_LONGEST_CELL = 32 * 2**20

csv.field_size_limit(_LONGEST_CELL)


class _BrokenQuote(Unreadable):
    pass


class CsvStyle(NamedTuple):
    delimiter: str
    padded: bool = False
    """A space follows each delimiter."""
    quoted: bool = True
    doubts_quotes: bool = False
    """A quoted cell that holds what look like further rows is an error."""


def delimited_table(file: TextFile, options: PathOptions, warn: Warn) -> HeadedRows:
    start = list(itertools.islice(file.lines(), 10 * SAMPLE))
    stated = options.delimiter
    first_line = 1
    if start and (announced := _SEP_LINE.fullmatch(start[0])):
        stated = stated or announced[1]
        start, first_line = start[1:], 2
    dialect = _detect(start, stated, options, first_line, warn)
    if dialect.delimiter == "\t" and (line := _broken_quote(file, dialect)):
        # Many programs write tab-separated text with no quoting at all.
        warn(f"the quote on line {line} does not enclose a cell, so all quotes are read as text.")
        dialect = dialect._replace(quoted=False)
    dialect = dialect._replace(doubts_quotes=not options.delimiter)
    return HeadedRows(lambda: records(_cells(file, dialect, first_line, warn)), options, warn, empty="")


def _cells(file: TextFile, dialect: CsvStyle, first_line: int, warn: Warn) -> Iterator[tuple[int, list[str]]]:
    try:
        yield from _parse(itertools.islice(file.lines(), first_line - 1, None), dialect, first_line)
    except _BrokenQuote as error:
        if dialect.delimiter != "\t" or not dialect.quoted or not error.line:
            raise
        warn(f"the quote on line {error.line} does not enclose a cell, so quotes are read as text from there on.")
        yield from _cells(file, dialect._replace(quoted=False), error.line, warn)


def _parse(lines: Iterable[str], dialect: CsvStyle, first_line: int) -> Iterator[tuple[int, list[str]]]:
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
            start, line = line, first_line + reader.line_num
            if line - start > 1 and dialect.doubts_quotes and _holds_rows(cells, dialect):
                advice = "If they are, remove its quotes. If they are its text, set `delimiter`."
                raise Unreadable(f"a quoted cell holds what look like further rows. {advice}", start)
            yield start, list(map(unguarded, cells)) if "'" in "".join(cells) else cells
    except csv.Error as error:
        if "field limit" in str(error):
            cause = f"a cell is longer than the limit of {_LONGEST_CELL >> 20} MB. Look for a quote that is not closed."
            raise _BrokenQuote(cause, line) from error
        raise _BrokenQuote(
            "a quote in this row is not closed at the end of its cell. "
            'Close it, and write each quote inside a quoted cell twice ("").',
            line,
        ) from error


def _broken_quote(file: TextFile, dialect: CsvStyle) -> int | None:
    """The line of one in the first part of the file."""
    size = 0
    try:
        for _, cells in _parse(file.lines(), dialect, 1):
            size += sum(map(len, cells)) + 16
            if size > SNIFFED:
                break
    except _BrokenQuote as error:
        return error.line
    return None


def _holds_rows(cells: list[str], dialect: CsvStyle) -> bool:
    """Two stray quotes make one cell of all the lines between them."""
    delimiter, last = dialect.delimiter, len(cells) - 1
    for place, cell in enumerate(cells):
        lines = cell.split("\n")
        is_prose = delimiter != "\t" and not dialect.padded and not re.search(rf"{re.escape(delimiter)}\S", cell)
        if len(lines) == 1 or is_prose or not last:
            continue
        counts = [line.count(delimiter) for line in lines]
        # Two lines may well be an address, unless the second starts with an id as this row does.
        has_ids = place > 0 and cells[0].isdigit() and lines[1].partition(delimiter)[0].isdigit()
        if counts == [last - place, *[last] * (len(lines) - 2), place] and (len(lines) > 2 or has_ids):
            return True
    return False


def _sample(start: list[str], dialect: CsvStyle, first_line: int) -> list[Record]:
    sample = []
    with contextlib.suppress(Unreadable):
        for record in itertools.islice(records(_parse(start, dialect, first_line)), SAMPLE):
            sample.append(record)
    return sample


def _detect(start: list[str], stated: str | None, options: PathOptions, first_line: int, warn: Warn) -> CsvStyle:
    """The delimiter under which most rows are as wide as their header."""
    ranked = []
    for rank, delimiter in enumerate(stated or _DELIMITERS):
        if not any(delimiter in line for line in start):
            continue
        sample = _sample(start, CsvStyle(delimiter), first_line)
        titles = _count_above_header(sample, options)
        if titles == len(sample) or len(sample[titles].cells) < 2:
            continue
        header = sample[titles]
        padded = delimiter != " " and all(cell.startswith(" ") for cell in header.cells[1:] if cell)
        padded = padded and any(header.cells[1:])
        if padded:
            sample = _sample(start, CsvStyle(delimiter, padded), first_line)
        widths = range(len(header.filled), len(header.cells) + 2)
        fitting = sum(len(record.cells) in widths for record in sample[titles:])
        if stated or options.header or not titles or _is_table_below(sample, titles, padded):
            is_flawed = bool(titles) or fitting < len(sample) or len(sample) < 2
            ranked.append(
                ((is_flawed, -fitting, header.line, padded, -len(header.cells), rank), CsvStyle(delimiter, padded))
            )
    if ranked or stated:
        return min(ranked)[1] if ranked else CsvStyle(str(stated))
    for record in _sample(start, CsvStyle(","), first_line):
        if len(record.cells) > 1:
            warn(
                f"it is read as one column, so the comma on line {record.line} is text. "
                "If it has more columns, set `delimiter` and `header`."
            )
            break
    return CsvStyle(_ONE_COLUMN)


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
