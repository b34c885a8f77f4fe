"""CSV, TSV and xlsx, as Excel opens them. No value ever becomes a formula."""

import codecs
import re
from collections.abc import Callable, Iterator
from typing import BinaryIO

from wf_resources.errors import ItemError
from wf_resources.sinks.columns import elements_of, fields_of, is_list
from wf_resources.sinks.texts import as_text
from wf_resources.sources.formulas import FORMULA, guarded
from wf_resources.sources.formulas import unguarded as unguarded
from wf_resources.values import Json

MAX_ROWS = 1_048_576
MAX_COLUMNS = 16_384
MAX_CELL = 32_767
_EXACT_DIGITS = 15
# What XML cannot hold, and text that Excel would take for the escape of such a character.
_NEEDS_ESCAPE = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")


def _lines(value: Json) -> Iterator[list[Json]]:
    """The header, then the cells of each row. An element that is null keeps its place, as an empty row."""
    elements = elements_of(value)
    columns = list({name: None for element in elements for name in fields_of(element)})
    if elements:
        columns = columns or ["value"]
        yield columns
    for element in elements:
        yield list(map(fields_of(element).get, columns))


def _warn_of_text(value: Json, warn: Callable[[str], None]) -> None:
    if isinstance(value, str) and "\n" in value.strip():
        warn("the input is text, not rows, so all of it is in one cell. Give the step that makes it `fields`.")


def _is_too_long(text: str) -> bool:
    # Excel counts in UTF-16, where an emoji is two.
    return len(text) > MAX_CELL // 2 and len(text.encode("utf-16-le")) > 2 * MAX_CELL


def write_csv(file: BinaryIO, value: Json, warn: Callable[[str], None], delimiter: str = ",") -> None:
    _warn_of_text(value, warn)
    # Without the mark, Excel reads the file in the machine's own code page.
    file.write(codecs.BOM_UTF8)
    number = long_row = 0
    for number, cells in enumerate(_lines(value), 1):
        texts = ["" if cell is None else as_text(cell) for cell in cells]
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


def write_tsv(file: BinaryIO, value: Json, warn: Callable[[str], None]) -> None:
    write_csv(file, value, warn, "\t")


def write_xlsx(file: BinaryIO, value: Json, warn: Callable[[str], None]) -> None:
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell

    _check_fit(value)
    _warn_of_text(value, warn)
    book = Workbook(write_only=True)
    sheet = book.create_sheet("Sheet1")
    sheet.freeze_panes = "A2"

    def as_cell(content: Json) -> object:
        content = _xlsx_value(content)
        # openpyxl takes "=..." for a formula and "#N/A" for an error.
        if not isinstance(content, str) or not (FORMULA.match(content) or content.startswith("#")):
            return content
        cell = WriteOnlyCell(sheet, content)
        cell.data_type = "s"
        cell.quotePrefix = True  # So that it stays text when someone edits it.
        return cell

    for cells in _lines(value):
        sheet.append([as_cell(cell) for cell in cells])
    book.save(file)


def _xlsx_value(content: Json) -> Json:
    if content is None or isinstance(content, float) or (isinstance(content, int) and abs(content) < 10**_EXACT_DIGITS):
        return content
    return _NEEDS_ESCAPE.sub(lambda found: f"_x{ord(found[0]):04X}_", as_text(content))


def _check_fit(value: Json) -> None:
    advice = "Write .csv or .jsonl instead."
    if is_list(value) and len(value) >= MAX_ROWS:
        raise ItemError(f"a sheet holds {MAX_ROWS - 1:,} rows below its header, and there are {len(value):,}. {advice}")
    header: list[Json] = []
    for number, cells in enumerate(_lines(value), 1):
        header = header or cells
        if len(cells) > MAX_COLUMNS:
            raise ItemError(f"a sheet holds {MAX_COLUMNS:,} columns, and there are {len(cells):,}. {advice}")
        for name, cell in zip(header, map(_xlsx_value, cells), strict=True):
            if isinstance(cell, str) and _is_too_long(cell):
                raise ItemError(
                    f'a cell holds {MAX_CELL:,} characters, and "{name[:60]}" in row {number} has more. {advice}'
                )
