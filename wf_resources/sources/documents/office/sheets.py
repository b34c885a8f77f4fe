"""A workbook as text: its cells as they are shown, without what is hidden."""

import zipfile
from pathlib import Path

from wf_resources.sources.documents.looks import spelt
from wf_resources.sources.documents.office.converted import Converted
from wf_resources.sources.documents.office.opendocument import shown_ods
from wf_resources.sources.documents.parsing import Parsed
from wf_resources.sources.limits import check_size
from wf_resources.sources.tables.excel import read_sheet, shown_sheets
from wf_resources.sources.tables.excel_cells import NO_RESULT, WHOLE_NUMBER, prepared

_NO_RESULT = "[a formula with no result]"


def sheet_pages(path: Path) -> Parsed:
    """Each sheet under its name, with tabs between the cells."""
    names = shown_sheets(path)
    members = _members(path)
    if "xl/workbook.bin" in members:  # anydoc passes over some of this format's cells.
        advice = "its numbers are read without their formats, and its hidden rows are read. Save it as xlsx."
        return Parsed([_bare_sheet(path, name) for name in names], [advice])
    if "content.xml" in members:
        book = Converted(shown_ods(path), "ods")
    else:
        copy = prepared(path, head=False)
        book = Converted(copy.getvalue() if copy else path.read_bytes(), "xlsx")
    texts: dict[str, str] = {}
    name = names[0] if names else ""
    for block in book.blocks:  # A workbook of one sheet has no heading.
        if block.kind == "heading":
            name = book.text([block]).strip()
        else:
            texts[name.strip()] = book.text([block]).replace(WHOLE_NUMBER, "").replace(NO_RESULT, _NO_RESULT)
            check_size(sum(map(len, texts.values())))
    pages = [spelt(f"# {name}\n{texts.get(name.strip(), '')}").rstrip() for name in names]
    advice = "some of its formulas were saved without a result. Open it in a spreadsheet program and save it."
    return Parsed(pages, [advice] * any(_NO_RESULT in page for page in pages))


def _bare_sheet(path: Path, name: str) -> str:
    lines = (
        "\t".join("" if cell is None else str(cell) for cell in cells) for _, cells in read_sheet(path, name).lines
    )
    return "\n".join([f"# {name}", *filter(str.strip, lines)])


def _members(path: Path) -> list[str]:
    with path.open("rb") as file:
        if file.read(2) != b"PK":
            return []
    with zipfile.ZipFile(path) as archive:
        return archive.namelist()
