"""Workbooks: xlsx, xlsb, xls and ods. calamine is native code, so call these through `isolated`."""

import contextlib
import datetime as dt
import itertools
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from wf_resources.sources.limits import Unreadable, check_archive, check_size
from wf_resources.sources.plain import plain
from wf_resources.sources.tables.excel_cells import NO_RESULT, WHOLE_NUMBER, padded, prepared
from wf_resources.sources.tables.excel_marks import Marks, marks_of
from wf_resources.sources.tables.records import Merge, records
from wf_resources.values import Json

OLD_OFFICE = b"\xd0\xcf\x11\xe0"
_LAST_ROW = 1_048_576
_HEAD_ROWS = 1000

Lines = list[tuple[int, list[Json]]]


class SheetCells(NamedTuple):
    lines: Lines
    merges: list[Merge]
    warnings: list[str]


def read_sheet(path: Path, wanted: str | int | None, first_line: int = 1, head: bool = False) -> SheetCells:
    """The numbered rows of one sheet, or with `head` its first ones."""
    warnings: list[str] = []
    with _opened(path, head=head) as book:
        name = _choose(path, _sheets(book), wanted, warnings)
        sheet, marks = book.get_sheet_by_name(name), marks_of(path, name)
        lines = list(itertools.islice(_lines(sheet, marks, first_line), _HEAD_ROWS if head else None))
        ranges = sheet.merged_cell_ranges or ()
    merges = [Merge(top + 1, left, bottom + 1, right) for (top, left), (bottom, right) in ranges]
    return SheetCells(lines, merges or marks.merges, warnings)


def shown_sheets(path: Path) -> list[str]:
    from python_calamine import SheetVisibleEnum

    with _opened(path, head=True) as book:
        return [sheet.name for sheet in _sheets(book) if sheet.visible == SheetVisibleEnum.Visible]


@contextlib.contextmanager
def _opened(path: Path, *, head: bool) -> Iterator[Any]:
    import python_calamine as calamine

    with path.open("rb") as file:
        is_old = file.read(4) == OLD_OFFICE
        if not is_old and zipfile.is_zipfile(path):
            check_archive(path)
        file.seek(0)
        try:
            # Given a name, calamine would judge the file by its extension.
            book = calamine.CalamineWorkbook.from_filelike((not is_old and prepared(path, head=head)) or file)
        except calamine.CalamineError as error:
            if is_old or isinstance(error, calamine.PasswordError):
                advice = "Save it as xlsx or docx, with no password."
                raise Unreadable(f"it is an old Office file, or has a password. {advice}") from error
            raise
    with book:
        yield book


def _sheets(book: Any) -> list[Any]:
    from python_calamine import SheetTypeEnum

    return [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]


def _choose(path: Path, sheets: list[Any], wanted: str | int | None, warnings: list[str]) -> str:
    from python_calamine import SheetVisibleEnum

    names: list[str] = [sheet.name for sheet in sheets]
    if not names:
        raise Unreadable("it has no sheet with cells.")
    if wanted is not None:
        for name in names:
            if name.strip().casefold() == str(wanted).strip().casefold():
                return name
        if str(wanted).isdecimal() and 0 < int(wanted) <= len(names):
            return names[int(wanted) - 1]
        raise Unreadable(f'it has no sheet "{wanted}". Its sheets are: {_quoted(names)}.')
    if len(names) == 1:
        return names[0]
    shown = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    with _opened(path, head=True) as book:
        ranks = {name: _rank(book.get_sheet_by_name(name)) for name in names}
    used = [name for name in names if ranks[name]] or names[:1]
    candidates = [name for name in used if name in shown] or used
    best = max(ranks[name] for name in candidates)
    chosen, *rivals = (name for name in candidates if ranks[name] == best)
    if rivals and best > 1:
        advice = "Set `sheet` to one of them. For all, give the step a `for_each` over their names."
        raise Unreadable(f"it has several sheets with tables: {_quoted([chosen, *rivals])}. {advice}")
    if others := [name for name in used if name != chosen]:
        warnings.append(f'only the sheet "{chosen}" is read, not {_quoted(others)}. Set `sheet` to choose.')
    return chosen


def _quoted(names: list[str]) -> str:
    return ", ".join(f'"{name}"' for name in names)


def _rank(sheet: Any) -> int:
    """3 for a table, 2 for lines of text, 1 for a lone line such as a title or a header, and 0 for nothing."""
    rows = [record.filled for record in itertools.islice(records(_lines(sheet, Marks(), _LAST_ROW)), 30)]
    # A cover sheet has sentences, or values after labels such as "Author:".
    wide = sum(len(row) > 1 and not row[0].endswith(":") for row in rows)
    short = sum(len(row) == 1 and len(row[0].split()) < 4 for row in rows)
    if wide > 1 or (wide and len(rows[0]) > 1 and rows[1:]) or short > 3:
        return 3
    return min(len(rows), 2)


def _lines(sheet: Any, marks: Marks, first_line: int) -> Iterator[tuple[int, list[Json]]]:
    """From `first_line` on, a formula must have its result."""
    if sheet.start is None:
        return
    if sheet.end[0] >= _LAST_ROW:
        raise Unreadable(f"it has a row past {_LAST_ROW:,}, Excel's limit. Save it as CSV.")
    # calamine gives the empty rows above the cells, but not the empty columns beside them.
    margin, size = [""] * sheet.start[1], 0
    for number, row in enumerate(sheet.iter_rows(), 1):
        row = [] if row.count("") == len(row) else margin + row
        for place, pattern in marks.patterns.get(number, {}).items():
            if place < len(row) and type(row[place]) in (int, float) and row[place] % 1 == 0:
                row[place] = padded(int(row[place]), pattern)
        for place, text in marks.texts.get(number, {}).items():
            row += [""] * (place + 1 - len(row))
            row[place] = text
        cells: list[Json] = []
        for cell in row:
            if type(cell) is str:
                # A text is stored once however many cells show it, so the file's size says little.
                size += len(cell)
                if not cell.isascii():
                    if cell == NO_RESULT:
                        if number >= first_line:
                            raise _no_result(number, len(cells) + 1)
                        cell = ""
                    elif cell.startswith(WHOLE_NUMBER):
                        cells.append(int(cell[len(WHOLE_NUMBER) :]))
                        continue
                cells.append(cell.replace("\r\n", "\n") or None)
            elif type(cell) is float and -1e15 < cell < 1e15:
                cells.append(int(cell) if cell.is_integer() else cell)
            elif type(cell) is dt.date:
                cells.append(cell.isoformat())
            else:
                cells.append(plain(cell))
        while cells and cells[-1] is None:
            cells.pop()
        size += 8 * len(cells)
        check_size(size)
        yield number, cells


def _no_result(line: int, column: int) -> Unreadable:
    from openpyxl.utils import get_column_letter

    advice = "Open the file in a spreadsheet program and save it."
    return Unreadable(f"the formula in {get_column_letter(column)}{line} was saved without its result. {advice}")
