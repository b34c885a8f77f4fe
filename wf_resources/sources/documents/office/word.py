"""Word files: all the text that a reader sees, once."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from xml.etree.ElementTree import Element

from wf_resources.sources.documents.looks import Look, in_font, joined, linked, marked, spelt
from wf_resources.sources.documents.office.word_lists import Lists
from wf_resources.sources.documents.office.word_styles import Styles, has_ground, is_on
from wf_resources.sources.documents.parsing import Parsed
from wf_resources.sources.files.office import Package, opened_package, setting

# XML cannot hold a form feed, so none comes from the text itself.
_NEW_PAGE = "\f"
_MARKS = {"tab": "\t", "ptab": "\t", "cr": "\n", "noBreakHyphen": "-", "lastRenderedPageBreak": _NEW_PAGE}
_UNSEEN = {"del", "moveFrom", "pPr", "rPr", "sdtPr"}
# Without these, a half would read as 12.
_AROUND = {"num": "({})/", "den": "({})", "sup": "^({})", "sub": "_({})", "rad": "√({})", "d": "({})", "rt": "({})"}
_NOT_READ = {
    "blip": "pictures",
    "imagedata": "pictures",
    "chart": "charts",
    "OLEObject": "embedded files",
    "altChunk": "embedded files",
    "subDoc": "linked documents",
}
_GROUNDS = {"p": "pPr", "tc": "tcPr", "tbl": "tblPr"}
_NOTES = {"footnote": "", "endnote": "endnote ", "comment": "comment "}
_LINK_FIELD = re.compile(r'\s*HYPERLINK\s+(?:"([^"]*)"|([^\s\\]\S*))')
_REFERENCE = re.compile(r"\[\^[a-z ]*\d+]")


def word_pages(path: Path, paged: bool) -> Parsed:
    """The text, whole or in the pages that Word last laid out."""
    with opened_package(path) as package:
        document = _Document(package)
        pages = document.pages(paged)
    lost = " and ".join(sorted(document.not_read - {"pictures"}))
    warnings = [f"its {lost} are not read. If they hold text, save it as PDF."] if lost else []
    return Parsed(pages, warnings, "pictures" in document.not_read)


@dataclass
class _Field:
    instruction: str = ""
    result: str | None = None
    """None until the instruction has ended."""


class _Document:
    def __init__(self, package: Package) -> None:
        self._package, self._main = package, package.main
        numbering, styles = (next(self._parts(kind), Element("")) for kind in ("numbering", "styles"))
        self._lists, self._styles = Lists(numbering, styles), Styles(styles)
        self._addresses: dict[str, str] = {}
        self._look, self._paragraph_style, self._table_style = Look(), "", ""
        self._on_white = True
        self._fields: list[_Field] = []
        self._labels: dict[str, dict[str, str]] = {kind: {} for kind in _NOTES}
        self.not_read: set[str] = set()

    def pages(self, paged: bool) -> list[str]:
        main = self._package.xml(self._main)
        self._on_white = not any(map(_has_backdrop, (main, *self._parts("header"), *self._parts("footer"))))
        header, footer = self._once("header"), self._once("footer")
        self.not_read.discard("pictures")  # A letterhead's logo is not worth a warning.
        self._addresses = self._package.addresses(self._main)
        body = self._inside(main)
        pages = body.split(_NEW_PAGE) if paged else [body.replace(_NEW_PAGE, "")]
        pages = [page.strip() for page in pages if page.strip()] or [""]
        notes = self._notes()
        for index, page in enumerate(pages):
            pages[index] = joined(page, *(notes.pop(label, "") for label in _REFERENCE.findall(page)))
        pages[0] = joined(header, pages[0])
        pages[-1] = joined(pages[-1], self._once("diagramData"), *notes.values(), footer)
        return list(map(spelt, pages))

    def _parts(self, kind: str) -> Iterator[Element]:
        for part in self._package.linked(self._main, kind):
            self._addresses = self._package.addresses(part)
            yield self._package.xml(part)

    def _once(self, kind: str) -> str:
        """First, odd and even pages each have a header, and so has each section. Most are the same."""
        return joined(*dict.fromkeys(self._aside(part) for part in self._parts(kind)))

    def _notes(self) -> dict[str, str]:
        texts = {}
        for kind, labels in self._labels.items():
            for note in (note for part in self._parts(f"{kind}s") for note in part):
                if label := labels.get(note.get("id", "")):
                    texts[label] = f"{label}: {self._aside(note)}"
        return texts

    def _aside(self, element: Element) -> str:
        return self._inside(element).replace(_NEW_PAGE, "").strip()

    def _inside(self, element: Element) -> str:
        around = self._on_white
        if around and element.tag in _GROUNDS:
            self._on_white = not has_ground(element.find(_GROUNDS[element.tag]))
        text, self._on_white = "".join(map(self._text, element)), around
        return text

    def _text(self, element: Element) -> str:
        match tag := element.tag:
            case "t":
                return self._letters(element.text or "", self._look)
            case "r":
                return self._run(element)
            case "hyperlink":
                return linked(self._inside(element), self._addresses.get(element.get("id", ""), ""))
            case "fldSimple":
                return linked(self._inside(element), _address(element.get("instr", "")))
            case "fldChar" | "instrText":
                return self._field(element)
            case "tbl":
                around, self._table_style = self._table_style, setting(element, "tblPr/tblStyle")
                text, self._table_style = self._inside(element), around
                return text
            case "p":
                return self._paragraph(element)
            case "tr":
                return self._row(element)
            case "br":
                return "\n" + _NEW_PAGE * (element.get("type") == "page")
            case "txbxContent":
                return f"\n{self._aside(element)}\n"
            case "AlternateContent":  # The same thing, for new programs and for old ones.
                return next(filter(None, map(self._inside, element)), "")
            case "textpath":
                return f"{element.get('string')}\n" if element.get("string") else ""
            case "sym":
                sign = chr(int(element.get("char", "FFFD"), 16))
                sign = in_font(sign, element.get("font", "Wingdings"))
                return self._letters("\ufffd" if "\ud800" <= sign < "\uf900" else sign, self._look._replace(font=""))
            case "checkBox":
                return "☒" if is_on(element, "default" if element.find("checked") is None else "checked") else "☐"
            case "ddList":
                entries = [entry.get("val", "") for entry in element.iterfind("listEntry")]
                return "".join(entries[int(setting(element, "result", setting(element, "default", "0"))) :][:1])
            case "footnoteReference" | "endnoteReference" | "commentReference":
                labels = self._labels[kind := tag.removesuffix("Reference")]
                return labels.setdefault(element.get("id", ""), f"[^{_NOTES[kind]}{len(labels) + 1}]")
        if tag in _NOT_READ:
            self.not_read.add(_NOT_READ[tag])
        text = "" if tag in _UNSEEN else _MARKS.get(tag) or self._inside(element)
        return _AROUND[tag].format(text) if text and tag in _AROUND else text

    def _run(self, run: Element) -> str:
        length = sum(len(each.text or "") for each in run.iterfind("t"))
        look = self._styles.look(run.find("rPr"), self._paragraph_style, self._table_style, length, self._on_white)
        if look.hidden:  # A field may begin in hidden text and end outside it.
            for each in run.iterfind("fldChar"):
                self._field(each)
            return ""
        around, self._look = self._look, look
        text, self._look = self._inside(run), around
        return text

    def _letters(self, text: str, look: Look) -> str:
        if any(field.result is None for field in self._fields):
            return ""  # The result of a field inside another's instruction.
        if self._fields and _address(self._fields[-1].instruction):
            self._fields[-1].result = f"{self._fields[-1].result}{text}"
        return marked(text, look)

    def _field(self, element: Element) -> str:
        kind, fields = element.get("fldCharType"), self._fields
        if kind == "begin":
            fields.append(_Field())
        elif fields and kind == "end":
            shown = (field := fields.pop()).result or ""
            return linked(shown, _address(field.instruction))[len(shown.rstrip()) :] if shown else ""
        elif fields and kind == "separate":
            fields[-1].result = ""
        elif fields:
            fields[-1].instruction += element.text or ""
        return self._inside(element)

    def _paragraph(self, element: Element) -> str:
        properties = element.find("pPr")
        around, self._paragraph_style = self._paragraph_style, setting(properties, "pStyle")
        mark = self._styles.look(element.find("pPr/rPr"), self._paragraph_style, self._table_style)
        is_gone = element.find("pPr/rPr/del") is not None or element.find("pPr/rPr/moveFrom") is not None
        text, self._paragraph_style = self._inside(element), around
        # An instruction that never ends must not swallow the rest of the document.
        self._fields = [field for field in self._fields if field.result is not None]
        if is_gone or (mark.hidden and not text.strip()):
            return text
        label = marked(self._lists.label(properties), Look(struck=mark.struck))
        starts_page = is_on(properties, "pageBreakBefore") or text.startswith(_NEW_PAGE)
        return f"{_NEW_PAGE * starts_page}{label}{text.lstrip(_NEW_PAGE)}\n"

    def _row(self, row: Element) -> str:
        if row.find("trPr/del") is not None or is_on(row, "trPr/hidden"):
            return ""
        cells = [""] * _span(row, "trPr/gridBefore", "0")
        for cell in _cells(row):
            cells += [self._inside(cell), *[""] * (_span(cell, "tcPr/gridSpan", "1") - 1)]
        starts_page = any(_NEW_PAGE in cell for cell in cells)
        if len(cells) == 1:  # A frame around a passage.
            return cells[0]
        return _NEW_PAGE * starts_page + "\t".join(" ".join(cell.split()) for cell in cells) + "\n"


def _has_backdrop(part: Element) -> bool:
    """Whether a page's colour, a shape or a floating picture may lie behind text. Its place is not worked out."""
    if any(each.get("color", "auto").lower() not in ("auto", "ffffff") for each in part.iterfind("background")):
        return True
    return any(next(part.iter(tag), None) is not None for tag in ("anchor", "pict", "txbxContent"))


def _address(instruction: str) -> str:
    return (found[1] or found[2] or "") if (found := _LINK_FIELD.match(instruction)) else ""


def _cells(holder: Element) -> list[Element]:
    """A cell may be wrapped in a content control."""
    return [cell for child in holder for cell in ([child] if child.tag == "tc" else _cells(child))]


def _span(element: Element, path: str, default: str) -> int:
    return min(int(setting(element, path, default)), 64)
