"""HTML, and the EPUB books that are made of it: the text that a browser shows."""

import codecs
import contextlib
import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from urllib.parse import unquote

from selectolax.lexbor import LexborHTMLParser, LexborNode, SelectolaxError

from wf_resources.sources.documents.looks import Look, joined, linked, marked, spelt
from wf_resources.sources.documents.office.word_lists import spelt_number
from wf_resources.sources.documents.parsing import Parsed
from wf_resources.sources.files.office import opened_package
from wf_resources.sources.files.text import TextFile
from wf_resources.sources.limits import Unreadable

_UNSEEN = {"head", "script", "style", "template", "noscript", "datalist", "iframe", "title", "desc", "rp", "annotation"}
_PARAGRAPHS = {"p", "h1", "h2", "h3", "h4", "h5", "h6", "blockquote", "pre", "table", "hr", "figure"}
_LINES = {"div", "li", "ul", "ol", "dl", "dt", "dd", "tr", "caption", "section", "article", "header", "footer", "nav"}
_LINES |= {"main", "aside", "address", "form", "fieldset", "legend", "details", "summary", "center", "figcaption"}
_RISES = {"sup": 1, "super": 1, "sub": -1}
_NUMBERS = {"a": "lowerLetter", "A": "upperLetter", "i": "lowerRoman", "I": "upperRoman"}
_MATTERS = re.compile(r"display|visibility|text-decoration|vertical-align|font|opacity|white-space")
_ZERO = re.compile(r"0+(\.0*)?[a-z%]*")
# A line's end and a paragraph's, which count once where several meet, and a space that is kept.
_LINE, _PARAGRAPH, _SPACE = "\ufde0", "\ufde1", "\ufde2"
_ENDS = re.compile(f"[ {_LINE}{_PARAGRAPH}]+")
_DEEPEST = 150


def html_text(markup: str, sheet_at: Callable[[str], str] = lambda address: "") -> str:
    page = LexborHTMLParser(markup)
    return spelt(_tidy(_Page(page, sheet_at).inside(page.body, Look(), 0))).replace(_SPACE, " ") if page.body else ""


def web_page(path: Path, encoding: str | None) -> Parsed:
    warnings: list[str] = []
    return Parsed([html_text(TextFile(path, encoding or _declared(path), warnings.append).read())], warnings)


def _declared(path: Path) -> str | None:
    """The encoding that a page states. It is often left standing when the page is saved as UTF-8."""
    data = path.read_bytes()
    with contextlib.suppress(UnicodeError):
        data.decode()
        return None
    with contextlib.suppress(LookupError):
        if found := re.search(rb"""<meta[^<>]+charset=["']?([\w-]+)""", data[:4096], re.IGNORECASE):
            name = codecs.lookup(found[1].decode()).name
            return "cp1252" if name in ("iso8859-1", "ascii") else name
    return None


def epub_pages(path: Path) -> Parsed:
    """A page for each chapter."""
    with opened_package(path) as package:

        def beside(part: str, address: str) -> str:
            return posixpath.normpath(posixpath.join(posixpath.dirname(part), unquote(address)))

        def chapter(part: str) -> str:
            def sheet_at(address: str) -> str:
                return package.read(beside(part, address)).decode(errors="replace")

            if part in locked:
                raise Unreadable("it is protected against copying. Get a copy without that protection.")
            if not (markup := package.read(part).decode()):
                raise Unreadable(f"its chapter {part} is missing. Get it again.")
            # As HTML, an empty <title/> would take in all that follows it.
            return html_text(re.sub(r"<(title|script|style|a)\b([^<>]*)/>", "", markup), sheet_at)

        locked = {each.get("URI") for each in package.xml("meta-inf/encryption.xml").iter("CipherReference")}
        index = next(package.xml("meta-inf/container.xml").iter("rootfile")).get("full-path", "")
        book = package.xml(index.lower())
        parts = {item.get("id"): beside(index, item.get("href", "")) for item in book.iter("item")}
        return Parsed(list(filter(None, (chapter(parts[each.get("idref")]) for each in book.iter("itemref")))))


class _Page:
    def __init__(self, page: LexborHTMLParser, sheet_at: Callable[[str], str]) -> None:
        self._styles: dict[int, dict[str, str]] = defaultdict(dict)
        sheets = (
            sheet.text() or sheet_at(sheet.attributes.get("href") or "")
            for sheet in page.css("style, link[rel=stylesheet]")
            if sheet.attributes.get("media") != "print"
        )
        for selector, style in sorted((rule for sheet in sheets for rule in _rules(sheet)), key=_weight):
            with contextlib.suppress(SelectolaxError):
                for node in page.css(selector):
                    self._styles[node.mem_id] |= style

    def inside(self, node: LexborNode, look: Look, depth: int, keeps_spaces: bool = False) -> str:
        parts, count = [], _number(node.attributes.get("start"), 1) - 1
        for child in node.iter(include_text=True):
            if child.is_text_node:
                text = (child.text_content or "").replace("\xa0", _SPACE)
                text = text.replace(" ", _SPACE) if keeps_spaces else re.sub(r"\s+", " ", text)
                parts.append(marked(text, look))
            elif child.is_element_node and (text := self._element(child, look, depth + 1, keeps_spaces)):
                if child.tag == "li":
                    count = _number(child.attributes.get("value"), count + 1)
                    number = spelt_number(count, _NUMBERS.get(node.attributes.get("type") or "", "decimal"))
                    text = f"{_LINE}{f'{number}.' if node.tag == 'ol' else '-'} {_tidy(text)}{_LINE}"
                parts.append(text)
        return "".join(parts)

    def _element(self, node: LexborNode, look: Look, depth: int, keeps_spaces: bool) -> str:
        tag, given = node.tag or "", node.attributes
        style = self._styles.get(node.mem_id, {}) | _declarations(given.get("style") or "")
        is_closed = "hidden" in given or (tag == "dialog" and "open" not in given)
        if tag in _UNSEEN or is_closed or style.get("display") == "none" or _ZERO.fullmatch(style.get("opacity", "")):
            return ""
        if depth > _DEEPEST:  # Old pages open a <font> on every line and close none.
            return marked(node.text(separator=" "), look)
        look = _look(tag, {"font-family": given.get("face") or ""} | style, look)
        if (control := _control(node)) is not None:
            return marked(control, look)
        if tag in ("table", "tbody", "thead", "tfoot") and any(row.tag == "tr" for row in node.iter()):
            return _LINE.join(["", *self._rows(node, look, depth), ""])
        keeps_spaces = keeps_spaces or tag in ("pre", "textarea") or style.get("white-space", "").startswith("pre")
        text = self.inside(node, look, depth, keeps_spaces)
        if tag == "a":
            text = linked(text, given.get("href") or "") if ":" in (given.get("href") or "") else text
        edge = _PARAGRAPH if tag in _PARAGRAPHS else _LINE if tag in _LINES or style.get("display") == "block" else ""
        # The parts of a flex box or a grid stand apart, whatever their tags.
        around = node.parent and (self._styles.get(node.parent.mem_id, {}) | _own_style(node.parent)).get("display")
        edge = edge or " " * (around in ("flex", "grid") or style.get("display") in ("inline-block", "table-cell"))
        return f"{edge}{text}{edge}"

    def _rows(self, group: LexborNode, look: Look, depth: int) -> Iterator[str]:
        covered: dict[int, int] = {}
        for number, row in enumerate(row for row in group.iter() if row.tag == "tr"):
            style = self._styles.get(row.mem_id, {}) | _own_style(row)
            if "hidden" in row.attributes or style.get("display") == "none":
                continue
            cells: list[str] = []
            for cell in (cell for cell in row.iter() if cell.tag in ("td", "th")):
                while covered.get(len(cells), 0) > number:
                    cells.append("")
                across, down = (min(_number(cell.attributes.get(key), 1), 1000) for key in ("colspan", "rowspan"))
                covered |= dict.fromkeys(range(len(cells), len(cells) + across), number + down)
                cells += [_tidy(self._element(cell, _look("tr", style, look), depth + 2, False)), *[""] * (across - 1)]
            # Mail is laid out in tables, whose cells hold whole passages and further tables.
            if any("\t" in cell for cell in cells) or len(cells) == 1:
                yield joined(*cells)
            else:
                yield "\t".join(" ".join(cell.split()) for cell in cells).rstrip("\t")


def _look(tag: str, style: dict[str, str], around: Look) -> Look:
    hidden = around.hidden
    if "font-size" in style or "visibility" in style:
        hidden = style.get("visibility") in ("hidden", "collapse") or bool(_ZERO.fullmatch(style.get("font-size", "")))
    lines = style.get("text-decoration", "") + style.get("text-decoration-line", "")
    struck = around.struck or tag in ("s", "strike", "del") or "line-through" in lines
    rise = _RISES.get(tag) or _RISES.get(style.get("vertical-align", "")) or around.rise
    return Look(hidden, struck, rise, style.get("font-family", "").split(",")[0].strip("'\" ") or around.font)


def _control(node: LexborNode) -> str | None:
    """What an element shows that is not the text inside it."""
    given = node.attributes
    kind = (given.get("type") or "").lower()
    match node.tag:
        case "br":
            return "\n"
        case "img":
            return f"[Picture: {given['alt']}]" if (given.get("alt") or "").strip() else ""
        case "input" if kind in ("checkbox", "radio"):
            return "☒" if "checked" in given else "☐"
        case "input":
            return "" if kind in ("hidden", "password") else f" {given.get('value') or ''} "
        case "select":
            chosen = node.css("option[selected]") or node.css("option")[:1]
            return f" {', '.join(option.text(strip=True) for option in chosen)} "
    return None


def _rules(sheet: str) -> Iterator[tuple[str, dict[str, str]]]:
    """Those that always hold, so none inside @media."""
    depth, before, selectors = 0, "", ""
    for token in re.split(r"([{}])", re.sub(r"/\*.*?(?:\*/|\Z)|<!--|-->", "", sheet, flags=re.DOTALL)):
        if token == "{":
            depth, selectors = depth + 1, before.rpartition(";")[2].strip()
        elif token == "}" and (depth := max(depth - 1, 0)) == 0 and _MATTERS.search(before):
            plain = (each for each in selectors.split(",") if not re.search("::|:before|:after|^@", each))
            yield from ((each, _declarations(before)) for each in plain)
        before = token


def _weight(rule: tuple[str, dict[str, str]]) -> tuple[int, int]:
    return rule[0].count("#"), len(re.findall(r"[.\[:]", rule[0]))


def _own_style(node: LexborNode) -> dict[str, str]:
    return _declarations(node.attributes.get("style") or "")


def _declarations(text: str) -> dict[str, str]:
    pairs = (each.partition(":") for each in text.lower().replace("!important", "").split(";"))
    return {name.strip(): value.strip() for name, _, value in pairs if value}


def _number(text: str | None, default: int) -> int:
    return int(text) if text and text.isdecimal() and len(text) < 10 else default


def _tidy(text: str) -> str:
    text = _ENDS.sub(lambda found: "\n\n" if _PARAGRAPH in found[0] else "\n" if _LINE in found[0] else " ", text)
    lines = (line.strip(" ").rstrip(f" {_SPACE}") for line in text.split("\n"))
    return re.sub(r"\n{3,}", "\n\n", "\n".join(lines)).strip("\n")
