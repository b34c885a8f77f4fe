"""Word files: all the text that a reader sees, once."""

import re
import zipfile
from pathlib import Path
from xml.etree.ElementTree import Element

from wf_resources.sources.documents.word_lists import Lists
from wf_resources.sources.limits import check_archive
from wf_resources.sources.office import Package, setting

# XML cannot hold a form feed, so none comes from the text itself.
_NEW_PAGE = "\f"
_MARKS = {"tab": "\t", "ptab": "\t", "cr": "\n", "noBreakHyphen": "-", "lastRenderedPageBreak": _NEW_PAGE}
_UNSEEN = {"del", "moveFrom", "pPr", "rPr", "sdtPr"}
# Without these, a half would read as 12.
_AROUND = {"num": "({})/", "den": "({})", "sup": "^({})", "sub": "_({})", "rad": "√({})", "d": "({})", "rt": "({})"}
_TICKS = {"F0FE": "☒", "F0FD": "☒", "F078": "☒", "F0A8": "☐", "F06F": "☐", "F0FC": "✓", "F0FB": "✗"}
_NOT_READ = {
    "blip": "pictures",
    "imagedata": "pictures",
    "chart": "charts",
    "OLEObject": "embedded files",
    "altChunk": "embedded files",
    "subDoc": "linked documents",
}
_NOTES = {"footnote": "", "endnote": "endnote ", "comment": "comment "}
_REFERENCE = re.compile(r"\[\^[a-z ]*\d+]")


def word_pages(path: Path, paged: bool) -> tuple[list[str], list[str]]:
    """The text, whole or in the pages that Word last laid out, and warnings."""
    check_archive(path)
    with zipfile.ZipFile(path) as archive:
        document = _Document(Package(archive))
        pages = document.pages(paged)
    lost = " and ".join(sorted(document.not_read))
    return pages, [f"its {lost} are not read. If they hold text, save it as PDF."] if lost else []


class _Document:
    def __init__(self, package: Package) -> None:
        self._package, self._main = package, package.main
        self._lists = Lists(*(next(iter(self._parts(kind)), Element("")) for kind in ("numbering", "styles")))
        self._labels: dict[str, dict[str, str]] = {kind: {} for kind in _NOTES}
        self.not_read: set[str] = set()

    def pages(self, paged: bool) -> list[str]:
        header, footer = self._once("header"), self._once("footer")
        self.not_read.discard("pictures")  # A letterhead's logo is not worth a warning.
        body = self._inside(self._package.xml(self._main))
        pages = body.split(_NEW_PAGE) if paged else [body.replace(_NEW_PAGE, "")]
        pages = [page.strip() for page in pages if page.strip()] or [""]
        notes = self._notes()
        for index, page in enumerate(pages):
            pages[index] = _joined(page, *(notes.pop(label, "") for label in _REFERENCE.findall(page)))
        pages[0] = _joined(header, pages[0])
        pages[-1] = _joined(pages[-1], self._once("diagramData"), *notes.values(), footer)
        return pages

    def _parts(self, kind: str) -> list[Element]:
        return [self._package.xml(part) for part in self._package.linked(self._main, kind)]

    def _once(self, kind: str) -> str:
        """First, odd and even pages each have a header, and so has each section. Most are the same."""
        return _joined(*dict.fromkeys(self._aside(part) for part in self._parts(kind)))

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
        return "".join(map(self._text, element))

    def _text(self, element: Element) -> str:
        match tag := element.tag:
            case "t":
                return element.text or ""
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
                code = element.get("char", "FFFD").upper()
                return _TICKS.get(code) or ("\ufffd" if code.startswith(("F0", "D")) else chr(int(code, 16)))
            case "checkBox":
                return "☒" if _is_on(element, "default" if element.find("checked") is None else "checked") else "☐"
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

    def _paragraph(self, element: Element) -> str:
        properties = element.find("pPr")
        if properties is None:
            return self._inside(element) + "\n"
        if properties.find("rPr/del") is not None or properties.find("rPr/moveFrom") is not None:
            return self._inside(element)
        label, text = self._lists.label(properties), self._inside(element)
        starts_page = _is_on(properties, "pageBreakBefore") or text.startswith(_NEW_PAGE)
        return f"{_NEW_PAGE * starts_page}{label}{text.lstrip(_NEW_PAGE)}\n"

    def _row(self, row: Element) -> str:
        if row.find("trPr/del") is not None:
            return ""
        cells = [""] * _span(row, "trPr/gridBefore", "0")
        for cell in _cells(row):
            cells += [self._inside(cell), *[""] * (_span(cell, "tcPr/gridSpan", "1") - 1)]
        starts_page = any(_NEW_PAGE in cell for cell in cells)
        if len(cells) == 1:  # A frame around a passage.
            return cells[0]
        return _NEW_PAGE * starts_page + "\t".join(" ".join(cell.split()) for cell in cells) + "\n"


def _cells(holder: Element) -> list[Element]:
    """A cell may be wrapped in a content control."""
    return [cell for child in holder for cell in ([child] if child.tag == "tc" else _cells(child))]


def _span(element: Element, path: str, default: str) -> int:
    return min(int(setting(element, path, default)), 64)


def _is_on(element: Element, name: str) -> bool:
    return element.find(name) is not None and setting(element, name) not in ("0", "false", "off")


def _joined(*texts: str) -> str:
    return "\n\n".join(filter(None, texts))
