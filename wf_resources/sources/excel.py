"""Excel workbooks."""

import contextlib
import datetime as dt
import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from wf_resources.sources.base import Warn
from wf_resources.sources.limits import Unreadable, check_archive, check_size
from wf_resources.sources.options import PathOptions
from wf_resources.sources.plain import plain
from wf_resources.sources.tables import Table, records
from wf_resources.values import Json

_ESCAPE = re.compile(r"_x(00[01][0-9A-F]|005F|FFF[EF])_", re.IGNORECASE)
_ZERO_PADDED = re.compile("00+")
_LAST_ROW = 1_048_576

# openpyxl warns of features that it would lose on saving, and nothing is saved here.
warnings.filterwarnings("ignore", module=r"openpyxl\.")


@contextlib.contextmanager
def excel_table(path: Path, options: PathOptions, warn: Warn) -> Iterator[Table]:
    with _opened(path) as book:
        sheet = _choose(book.worksheets, options.sheet, warn)
        yield Table(records(_lines(path, sheet, warn)), options, warn, empty=None)


def excel_text(path: Path, warn: Warn) -> str:
    """Every sheet under its name, with tabs between the cells."""
    lines = []
    with _opened(path) as book:
        for sheet in book.worksheets:
            lines.append(f"# {sheet.title}")
            for record in records(_lines(path, sheet, warn)):
                lines.append("\t".join("" if cell is None else str(cell) for cell in record.cells))
    return "\n".join(lines)


@contextlib.contextmanager
def _opened(path: Path, *, formulas: bool = False) -> Iterator[Any]:
    import openpyxl

    check_archive(path)
    # Given a name, openpyxl would judge the file by its extension.
    with path.open("rb") as file:
        book = openpyxl.load_workbook(file, read_only=True, data_only=not formulas, keep_links=False)
        for sheet in book.worksheets:
            # Many programs record a wrong size, and rows past it would be dropped.
            sheet.reset_dimensions()
        yield book


def _choose(sheets: list[Any], wanted: str | int | None, warn: Warn) -> Any:
    if wanted is not None:
        for sheet in sheets:
            if sheet.title.strip().casefold() == str(wanted).strip().casefold():
                return sheet
        if str(wanted).isdecimal() and 0 < int(wanted) <= len(sheets):
            return sheets[int(wanted) - 1]
        raise Unreadable(f'it has no sheet "{wanted}". Its sheets are: {_titles(sheets)}.')
    if len(sheets) == 1:
        return sheets[0]
    used = [sheet for sheet in sheets if _count_values(sheet)] or sheets[:1]
    # A cover sheet, with a line or two of text, is not the data.
    chosen = min(used, key=lambda sheet: (sheet.sheet_state != "visible", _count_values(sheet) < 2))
    if others := [sheet for sheet in used if sheet is not chosen]:
        warn(f'only the sheet "{chosen.title}" is read, not {_titles(others)}. Set `sheet` to choose.')
    return chosen


def _titles(sheets: list[Any]) -> str:
    return ", ".join(f'"{sheet.title}"' for sheet in sheets)


def _count_values(sheet: Any) -> int:
    """The most values in one of the first rows."""
    rows = records(enumerate(sheet.iter_rows(values_only=True)))
    return max((len(record.filled) for _, record in zip(range(20), rows, strict=False)), default=0)


def _lines(path: Path, sheet: Any, warn: Warn) -> Iterator[tuple[int, list[Json]]]:
    from openpyxl.cell.read_only import EMPTY_CELL

    size = 0
    valueless: set[str] = set()
    for number, row in enumerate(sheet.iter_rows(), 1):
        if number > _LAST_ROW:
            raise Unreadable(f"it has a row past {_LAST_ROW:,}, Excel's limit. Save it as CSV.")
        cells = [None if cell.value is None else _value(cell) for cell in row]
        # A formula whose result is empty text has the type "str".
        valueless.update(c.coordinate for c in row if c.value is None and c is not EMPTY_CELL and c.data_type == "n")
        # A text is stored once however many cells show it, so the file's size says little.
        size += sum(len(cell) if type(cell) is str else 16 for cell in cells)
        check_size(size)
        while cells and cells[-1] is None:
            cells.pop()
        yield number, cells
    if valueless and (cell := _first_formula(path, sheet.title, valueless)):
        warn(
            f"formulas such as that in {cell} were saved without their results, so they are read as null. "
            "Open the file in a spreadsheet program and save it."
        )


def _first_formula(path: Path, title: str, among: set[str]) -> str | None:
    with _opened(path, formulas=True) as book:
        formulas = (cell.coordinate for row in book[title].iter_rows() for cell in row if cell.data_type == "f")
        return next((coordinate for coordinate in formulas if coordinate in among), None)


def _value(cell: Any) -> Json:
    value = cell.value
    if isinstance(value, str):
        if "_x" in value:
            value = _ESCAPE.sub(lambda found: chr(int(found[1], 16)), value)
        return value.replace("\r\n", "\n")
    if isinstance(value, dt.datetime) and value.time() == dt.time() and "h" not in cell.number_format.lower():
        return value.date().isoformat()
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e15:
        value = int(value)
    if type(value) is int and _ZERO_PADDED.fullmatch(cell.number_format):
        return str(value).zfill(len(cell.number_format))
    return plain(value)
