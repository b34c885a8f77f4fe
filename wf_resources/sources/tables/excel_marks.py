"""What calamine drops from xls, xlsb and ods files: errors such as #N/A, zeros that a format adds, and merged cells."""

import io
import re
import struct
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from xml.etree import ElementTree
from xml.parsers import expat

from wf_resources.sources.files.office import Package
from wf_resources.sources.tables.excel_cells import NO_RESULT, zero_pattern
from wf_resources.sources.tables.records import Merge

_ERRORS = {0: "#NULL!", 7: "#DIV/0!", 15: "#VALUE!", 23: "#REF!", 29: "#NAME?", 36: "#NUM!", 42: "#N/A"}
_SHOWN_PADDED = re.compile(r"0\d[\d -]*")
_MOST_REPEATS = 2**20

# The types of record in [MS-XLSB].
_ROW, _FORMAT, _STYLE, _SHEET, _MERGE, _CELL_STYLES = 0, 44, 47, 156, 176, 617
_CELLS, _SHORT_CELLS, _NUMBER_CELLS, _ERROR_CELLS = range(1, 12), range(12, 19), (2, 5, 9), (3, 11)


@dataclass
class Marks:
    """Of one sheet, by line and then by place."""

    texts: defaultdict[int, dict[int, str]] = field(default_factory=lambda: defaultdict(dict))
    patterns: defaultdict[int, dict[int, str]] = field(default_factory=lambda: defaultdict(dict))
    merges: list[Merge] = field(default_factory=list)


def marks_of(path: Path, sheet: str) -> Marks:
    """An xlsx file has none, since `excel_cells` has rewritten its cells."""
    with path.open("rb") as file:
        if file.read(2) != b"PK":
            return _xls(path, sheet)
    with zipfile.ZipFile(path) as archive:
        if "content.xml" in archive.namelist():
            return _ods(archive, sheet)
        package = Package(archive)
        return _xlsb(package, sheet) if package.main.endswith(".bin") else Marks()


def _xls(path: Path, name: str) -> Marks:
    import xlrd

    marks = Marks()
    with xlrd.open_workbook(
        path, io.StringIO(), formatting_info=True, on_demand=True, ragged_rows=True, ignore_workbook_corruption=True
    ) as book:
        codes = {key: each.format_str or "" for key, each in book.format_map.items()}
        patterns = [zero_pattern(codes.get(style.format_key, "")) for style in book.xf_list]
        sheet = book.sheet_by_name(name)
        for row in range(sheet.nrows):
            for place, kind in enumerate(sheet.row_types(row)):
                if kind == xlrd.XL_CELL_ERROR:
                    marks.texts[row + 1][place] = _ERRORS.get(sheet.cell_value(row, place), "#N/A")
                elif kind == xlrd.XL_CELL_NUMBER and (pattern := patterns[sheet.cell_xf_index(row, place)]):
                    marks.patterns[row + 1][place] = pattern
    return marks


def _xlsb(package: Package, name: str) -> Marks:
    codes: dict[int, str] = {}
    patterns: list[str] = []
    for styles in package.linked(package.main, "styles"):
        for kind, data in _xlsb_records(package, styles):
            if kind == _FORMAT:
                codes[int.from_bytes(data[:2], "little")] = _wide_text(data, 2)
            elif kind == _CELL_STYLES:
                patterns.clear()
            elif kind == _STYLE:
                patterns.append(zero_pattern(codes.get(int.from_bytes(data[2:4], "little"), "")))
    sheets = ((_wide_text(data, 8), data) for kind, data in _xlsb_records(package, package.main) if kind == _SHEET)
    link = next(link for link, data in sheets if _wide_text(data, 12 + 2 * len(link)) == name)
    marks, line, place = Marks(), 0, -1
    for kind, data in _xlsb_records(package, package.parts(package.main)[link]):
        if kind in _SHORT_CELLS:  # It follows the cell before it, and names no column.
            kind, data = kind - len(_CELLS), (place + 1).to_bytes(4, "little") + data
        if kind in _CELLS:
            place = int.from_bytes(data[:4], "little")
        if kind == _ROW:
            line, place = int.from_bytes(data[:4], "little") + 1, -1
        elif kind in _ERROR_CELLS:
            marks.texts[line][place] = _ERRORS.get(data[8], "#N/A")
        elif kind in _NUMBER_CELLS:
            if (style := int.from_bytes(data[4:7], "little")) < len(patterns) and patterns[style]:
                marks.patterns[line][place] = patterns[style]
        elif kind == _MERGE:
            top, bottom, left, right = struct.unpack_from("<4I", data)
            marks.merges.append(Merge(top + 1, left, bottom + 1, right))
    return marks


def _xlsb_records(package: Package, part: str) -> Iterator[tuple[int, bytes]]:
    """Each starts with its type and its size, seven bits to a byte."""
    data, position = package.read(part), 0

    def number() -> int:
        nonlocal position
        value = shift = 0
        while data[position] & 0x80:
            value, shift, position = value | (data[position] & 0x7F) << shift, shift + 7, position + 1
        position += 1
        return value | data[position - 1] << shift

    while position < len(data):
        kind, size = number(), number()
        position += size
        yield kind, data[position - size : position]


def _wide_text(data: bytes, start: int) -> str:
    length = int.from_bytes(data[start : start + 4], "little")
    return data[start + 4 : start + 4 + 2 * length].decode("utf-16-le", "replace")


def _ods(archive: zipfile.ZipFile, name: str) -> Marks:
    marks, line, is_wanted = Marks(), 1, False
    # Like calamine, it goes by the usual prefixes, and holds one row at a time.
    parser, builder = expat.ParserCreate(), ElementTree.TreeBuilder()

    def start(tag: str, attributes: dict[str, str]) -> None:
        nonlocal is_wanted
        builder.start(tag, attributes)
        if tag == "table:table":
            is_wanted = attributes.get("table:name") == name

    def end(tag: str) -> None:
        nonlocal line
        element = builder.end(tag)
        if tag == "table:table-row":
            if is_wanted:
                lines = range(line, line + int(element.get("table:number-rows-repeated", 1)))
                _mark_ods_row(marks, element, lines)
                line = lines.stop
            element.clear()

    parser.StartElementHandler, parser.EndElementHandler, parser.CharacterDataHandler = start, end, builder.data
    with archive.open("content.xml") as content:
        parser.ParseFile(content)
    return marks


def _mark_ods_row(marks: Marks, row: ElementTree.Element, lines: range) -> None:
    place = 0
    for cell in row:
        places = range(place, place + int(cell.get("table:number-columns-repeated", 1)))
        down, across = (int(cell.get(f"table:number-{each}-spanned", 1)) for each in ("rows", "columns"))
        if down * across > 1:
            marks.merges.append(Merge(lines.start, place, lines.start + down - 1, place + across - 1))
        shown = ["".join(part.itertext()) for part in cell if part.tag == "text:p"]
        kinds = {value for key, value in cell.items() if key.endswith("value-type")}
        text = ""
        is_error = shown and ("error" in kinds or shown[0] in _ERRORS.values())
        if is_error or (shown and "float" in kinds and _SHOWN_PADDED.fullmatch(shown[0])):
            text = shown[0]
        elif cell.get("table:formula") and not shown and not kinds:
            text = NO_RESULT
        if text and len(lines) * len(places) <= _MOST_REPEATS:
            for line in lines:
                marks.texts[line].update(dict.fromkeys(places, text))
        place = places.stop
