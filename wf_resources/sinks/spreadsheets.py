"""CSV, TSV and xlsx, as Excel opens them. No value ever becomes a formula."""

import codecs
import re
import zipfile
from collections.abc import Callable, Iterator
from decimal import Decimal
from itertools import chain, islice
from pathlib import Path
from typing import BinaryIO

from wf_resources.errors import ItemError
from wf_resources.sinks.columns import Target, as_row, cell_text, column_types, elements_of, fits_float, is_list
from wf_resources.sources.tables.formulas import FORMULA, guarded
from wf_resources.values import Json

MAX_ROWS = 1_048_576
MAX_COLUMNS = 16_384
MAX_CELL = 32_767
_EXACT_DIGITS = 15
_NARROWEST, _WIDEST = 8, 60
_ROWS_MEASURED = 200
_QUOTE = {"text", "start", "end", "page"}
# What XML cannot hold, and text that Excel would take for the escape of such a character.
_NEEDS_ESCAPE = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")


def _elements(value: Json, target: Target) -> Callable[[], Iterator[Json]]:
    """The elements, with a quote's text under its field's name, and its page in a field of its own."""
    elements = elements_of(value)
    names: dict[str, bool] = {}
    for element in () if target.comes_back else elements:
        for name, cell in as_row(element).items():
            names[name] = names.get(name, False) or (isinstance(cell, dict | list) and bool(_quotes_in(cell)))
    quoted = {name for name, is_quoted in names.items() if is_quoted and f"{name}_page" not in names}

    def apart(element: Json) -> Json:
        row = {}
        for name, cell in as_row(element).items():
            row[name] = cell
            if name in quoted:
                quotes = _quotes_in(cell)
                pages = [quote["page"] for quote in quotes]
                if quotes or cell == []:
                    row[name] = "\n\n".join(quote["text"] for quote in quotes)
                listed = "; ".join("?" if page is None else str(page) for page in pages)
                row[f"{name}_page"] = None if not any(pages) else pages[0] if len(pages) == 1 else listed
        return row

    return lambda: map(apart, elements) if quoted else iter(elements)


def _quotes_in(cell: Json) -> list[Json]:
    parts = cell if isinstance(cell, list) else [cell]
    are_quotes = all(
        isinstance(each, dict) and each.keys() == _QUOTE and isinstance(each["text"], str) for each in parts
    )
    return parts if are_quotes else []


def _lines(elements: Callable[[], Iterator[Json]]) -> Iterator[list[Json]]:
    """The header, then the cells of each row. An element that is null keeps its place, as an empty row."""
    columns = list({name: None for element in elements() for name in as_row(element)}) or ["value"]
    for number, element in enumerate(elements()):
        if not number:
            yield columns
        yield list(map(as_row(element).get, columns))


def _refuse_text(value: Json) -> None:
    if isinstance(value, str) and "\n" in value.strip():
        raise ItemError(
            "the input is text, not rows, so all of it would be in one cell. "
            "Give the step that makes it `fields`, or write to a .txt file."
        )


def _is_too_long(text: str) -> bool:
    # Excel counts in UTF-16, where an emoji is two.
    return len(text) > MAX_CELL // 2 and len(text.encode("utf-16-le")) > 2 * MAX_CELL


def write_csv(file: BinaryIO, value: Json, target: Target, delimiter: str = ",") -> None:
    warn = target.warn
    _refuse_text(value)
    # Without the mark, Excel reads the file in the machine's own code page.
    file.write(codecs.BOM_UTF8)
    number = long_row = 0
    for number, cells in enumerate(_lines(_elements(value, target)), 1):
        texts = ["" if cell is None else cell_text(cell) for cell in cells]
        if not long_row and any(map(_is_too_long, texts)):
            long_row = number
        file.write((delimiter.join(map(_csv_cell, texts)) or '""').encode() + b"\r\n")
    if long_row:
        warn(f"row {long_row} has a cell of more than {MAX_CELL:,} characters. It is whole, but Excel would cut it.")
    if number > MAX_ROWS:
        warn(f"it has more than {MAX_ROWS:,} rows. They are all there, but Excel would not show the rest.")


def _csv_cell(text: str) -> str:
    """Unlike the csv module, quotes a cell for any delimiter: where Excel splits at `;`, `a;=b` holds a formula."""
    text = guarded(text)
    if "," in text or '"' in text or "\n" in text or "\r" in text or ";" in text or "\t" in text or text[:1] == " ":
        return '"' + text.replace('"', '""') + '"'
    return text


def only_sheet(path: Path) -> str | None:
    """The name of the sheet of a workbook that is about to be replaced. Raises ItemError if it has several."""
    if not zipfile.is_zipfile(path):
        return None
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        names = CalamineWorkbook.from_path(path).sheet_names
    except CalamineError as error:
        raise ItemError(f"wf cannot tell which sheets it has ({error}). Remove it, or write to another path.") from None
    if len(names) > 1:
        raise ItemError(f"it has the sheets {', '.join(names)}, and only one would be left. Write to another path.")
    return next(iter(names), None)


def write_xlsx(file: BinaryIO, value: Json, target: Target) -> None:
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.styles import Alignment, Font
    from openpyxl.utils import get_column_letter

    elements = _elements(value, target)
    _check_fit(value, elements)
    _refuse_text(value)
    book = Workbook(write_only=True)
    sheet = book.create_sheet(target.sheet)
    sheet.freeze_panes = "A2"
    lines = _lines(elements)
    first = list(islice(lines, _ROWS_MEASURED))
    widths = [min(_WIDEST, max(_NARROWEST, *map(_width, cells)) + 2) for cells in zip(*first, strict=True)]
    for number, width in enumerate(widths, 1):
        sheet.column_dimensions[get_column_letter(number)].width = width
    header = first[0] if first else []
    meant = {name: each for name, each in target.declared.items() if each.get("type") == "decimal"}
    types = column_types(map(as_row, elements()), meant) if meant else {}
    decimals = [name in types and types[name].kind == "decimal" for name in header]
    bold, wrapped = Font(name="Calibri", size=11, bold=True), Alignment(wrap_text=True, vertical="top")
    at_top = Alignment(vertical="top")

    def as_cell(content: Json, is_decimal: bool, is_tall: bool, is_header: bool) -> object:
        if is_decimal and content and fits_float(Decimal(content)):
            cell = WriteOnlyCell(sheet, float(content))
            cell.number_format = f"0.{'0' * len(content.partition('.')[2][:_EXACT_DIGITS])}".rstrip(".")
        else:
            content = _xlsx_value(content)
            # openpyxl takes "=..." for a formula and "#N/A" for an error.
            is_risky = isinstance(content, str) and (FORMULA.match(content) or content.startswith("#"))
            if content is None or not (is_risky or is_tall or is_header):
                return content
            cell = WriteOnlyCell(sheet, content)
            if is_risky:
                cell.data_type = "s"
                cell.quotePrefix = True  # So that it stays text when someone edits it.
        if is_tall:
            cell.alignment = wrapped if isinstance(cell.value, str) else at_top
        if is_header:
            cell.font = bold
        return cell

    for cells in chain(first, lines):
        is_header = cells is header
        is_tall = any(type(c) is str and (len(c) > w or "\n" in c) for c, w in zip(cells, widths, strict=True))
        sheet.append(
            [as_cell(c, d and not is_header, is_tall, is_header) for c, d in zip(cells, decimals, strict=True)]
        )
    book.save(file)


def _width(content: Json) -> int:
    return 0 if content is None else max(map(len, cell_text(content)[:1000].split("\n")))


def _xlsx_value(content: Json) -> Json:
    if content is None or isinstance(content, float) or (isinstance(content, int) and abs(content) < 10**_EXACT_DIGITS):
        return content
    return _NEEDS_ESCAPE.sub(lambda found: f"_x{ord(found[0]):04X}_", cell_text(content))


def _check_fit(value: Json, elements: Callable[[], Iterator[Json]]) -> None:
    advice = "Write .csv or .jsonl instead."
    if is_list(value) and len(value) >= MAX_ROWS:
        raise ItemError(f"a sheet holds {MAX_ROWS - 1:,} rows below its header, and there are {len(value):,}. {advice}")
    header: list[Json] = []
    for number, cells in enumerate(_lines(elements), 1):
        header = header or cells
        if len(cells) > MAX_COLUMNS:
            raise ItemError(f"a sheet holds {MAX_COLUMNS:,} columns, and there are {len(cells):,}. {advice}")
        for name, cell in zip(header, map(_xlsx_value, cells), strict=True):
            if isinstance(cell, str) and _is_too_long(cell):
                raise ItemError(
                    f'a cell holds {MAX_CELL:,} characters, and "{name[:60]}" in row {number} has more. {advice}'
                )
