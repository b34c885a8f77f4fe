"""OpenDocument texts and spreadsheets."""

import io
import zipfile
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from wf_resources.sources.documents.looks import Look, joined, marked, spelt
from wf_resources.sources.documents.office.converted import Converted
from wf_resources.sources.documents.parsing import Parsed
from wf_resources.sources.files.office import opened_package
from wf_resources.sources.limits import Unreadable

_OFFICE, _STYLE, _TEXT, _TABLE, _DRAWING = (
    f"{{urn:oasis:names:tc:opendocument:xmlns:{name}:1.0}}" for name in ("office", "style", "text", "table", "drawing")
)
_NEW_PAGE = "\ufde0"


def odt_pages(path: Path, paged: bool) -> Parsed:
    """The text, whole or in the pages that were last laid out."""
    content, styles = _parts(path)
    looks = _Looks(styles, content)
    for body in content.iter(f"{_OFFICE}text"):
        looks.mark(body, Look())
    converted = Converted(_packed(path, content), "odt")
    pages = converted.body().split(_NEW_PAGE) if paged else [converted.body().replace(_NEW_PAGE, "")]
    pages = [page.strip() for page in pages if page.strip()] or [""]
    header, footer = (_margin(styles, kind) for kind in ("header", "footer"))
    pages[0] = joined(header, pages[0])
    pages[-1] = joined(pages[-1], converted.notes().replace(_NEW_PAGE, ""), footer)
    return Parsed(list(map(spelt, pages)), has_pictures=converted.has_pictures)


def shown_ods(path: Path) -> bytes:
    """A copy whose hidden rows and columns are empty."""
    content, _ = _parts(path)
    for table in content.iter(f"{_TABLE}table"):
        hidden, place = [], 0
        for column in table.iter(f"{_TABLE}table-column"):
            hidden += [range(place, place + _repeats(column))] * _is_hidden(column)
            place += _repeats(column)
        for row in table.iter(f"{_TABLE}table-row"):
            place = 0
            for cell in row:
                first, place = place, place + (repeats := _repeats(cell))
                if _is_hidden(row) or any(first in each and place - 1 in each for each in hidden):
                    cell.clear()
                    cell.set(f"{_TABLE}number-columns-repeated", str(repeats))
    return _packed(path, content)


def _repeats(element: Element) -> int:
    return int(element.get(f"{_TABLE}number-columns-repeated", 1))


def _is_hidden(element: Element) -> bool:
    return element.get(f"{_TABLE}visibility", "visible") != "visible"


def _parts(path: Path) -> tuple[Element, Element]:
    with opened_package(path) as package:
        if b"encryption-data" in package.read("META-INF/manifest.xml"):
            raise Unreadable("it is protected by a password. Save a copy without one.")
        styles = ElementTree.fromstring(package.read("styles.xml") or b"<none/>")
        return ElementTree.fromstring(package.read("content.xml")), styles


def _packed(path: Path, content: Element) -> bytes:
    with zipfile.ZipFile(path) as archive, zipfile.ZipFile(copy := io.BytesIO(), "w") as new:
        for name in dict.fromkeys(archive.namelist()):
            new.writestr(name, ElementTree.tostring(content, "utf-8") if name == "content.xml" else archive.read(name))
    return copy.getvalue()


def _margin(styles: Element, kind: str) -> str:
    looks = _Looks(styles)
    lines: list[str] = []
    for margin in styles.iterfind(f".//{_STYLE}master-page/*"):
        if margin.tag.rpartition("}")[2].startswith(kind) and margin.get(f"{_STYLE}display") != "false":
            looks.mark(margin, Look())
            for gap in (
                each for each in margin.iter() if each.tag in (f"{_TEXT}tab", f"{_TEXT}s", f"{_TEXT}line-break")
            ):
                gap.text = " "
            lines += ("".join(paragraph.itertext()).strip() for paragraph in margin.iter(f"{_TEXT}p"))
    return "\n".join(dict.fromkeys(filter(None, lines)))


class _Looks:
    def __init__(self, *parts: Element) -> None:
        self._styles = {each.get(f"{_STYLE}name"): each for part in parts for each in part.iter(f"{_STYLE}style")}
        faces = (_plain(each) for part in parts for each in part.iter(f"{_STYLE}font-face"))
        self._on_white = not any(_may_be_a_ground(each) for part in parts for each in part.iter())
        self._fonts = {face.get("name"): face.get("font-family", "").strip("'") for face in faces}

    def mark(self, element: Element, look: Look, in_paragraph: bool = False) -> None:
        if element.tag == f"{_OFFICE}annotation":
            said, tail = " ".join("".join(each.itertext()) for each in element.iter(f"{_TEXT}p")), element.tail
            element.clear()
            element.tag, element.text, element.tail = f"{_TEXT}span", f" [Comment: {said}]", tail
            look = Look(look.hidden)
        style = self._properties(element.get(f"{_TEXT}style-name")) | _plain(element)
        if position := style.get("text-position", "").partition(" ")[0]:
            look = look._replace(rise={"super": 1, "sub": -1}.get(position) or int(float(position.rstrip("%"))))
        if font := self._fonts.get(style.get("font-name"), style.get("font-name")):
            look = look._replace(font=font)
        if "display" in style:
            look = look._replace(hidden=style["display"] == "none")
        if self._on_white and "color" in style:
            look = look._replace(is_white=style["color"].lower() == "#ffffff")
        is_paragraph = _is_paragraph(element)
        if in_paragraph := in_paragraph or is_paragraph:
            element.text = marked(element.text or "", look)
        if is_paragraph and style.get("break-before") == "page":
            element.text = f"{_NEW_PAGE}{element.text}"
        waiting = ""
        for child in element:
            # A note starts afresh, whatever the run around its mark looks like.
            self.mark(child, Look(look.hidden) if child.tag == f"{_TEXT}note" else look, in_paragraph)
            waiting += _NEW_PAGE * (child.tag == f"{_TEXT}soft-page-break")
            if in_paragraph:
                child.tail, waiting = waiting + marked(child.tail or "", look), ""
            elif waiting and (first := next(filter(_is_paragraph, child.iter()), None)) is not None:
                first.text, waiting = waiting + (first.text or ""), ""

    def _properties(self, name: str | None) -> dict[str, str]:
        found: dict[str, str] = {}
        for _ in range(20):  # Styles may be based on each other in a ring.
            if name is None or (style := self._styles.get(name)) is None:
                break
            found = {key: value for part in style for key, value in _plain(part).items()} | found
            name = style.get(f"{_STYLE}parent-style-name")
        return found


def _may_be_a_ground(element: Element) -> bool:
    """One on which white text could be read. Where it lies is not worked out."""
    colour = _plain(element).get("background-color", "transparent").lower()
    return colour not in ("transparent", "#ffffff") or element.tag.startswith(_DRAWING)


def _is_paragraph(element: Element) -> bool:
    return element.tag in (f"{_TEXT}p", f"{_TEXT}h")


def _plain(element: Element) -> dict[str, str]:
    return {name.rpartition("}")[2]: value for name, value in element.items()}
