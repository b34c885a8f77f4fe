"""PowerPoint files: a page for each slide."""

from collections.abc import Iterator
from pathlib import Path
from xml.etree.ElementTree import Element

from wf_resources.sources.documents.looks import Look, in_font, joined, linked, marked, spelt
from wf_resources.sources.documents.parsing import Parsed
from wf_resources.sources.files.office import Package, opened_package

_YES, _NO = ("1", "true"), ("0", "false")


def slide_pages(path: Path) -> Parsed:
    """A hidden slide is not read, but keeps its place so that the others keep their numbers."""
    with opened_package(path) as package:
        parts = package.parts(package.main)
        listed = package.xml(package.main).iterfind("sldIdLst/sldId")
        slides = [_Slide(package, parts[each.get("id", "")]) for each in listed]
        pages = [slide.text() for slide in slides]
    return Parsed(pages, has_pictures=any(slide.has_pictures for slide in slides))


class _Slide:
    def __init__(self, package: Package, part: str) -> None:
        self._package, self._part = package, part
        self._addresses = package.addresses(part)
        self.has_pictures = False

    def text(self) -> str:
        slide = self._package.xml(self._part)
        if slide.get("show") in _NO:
            return "[This slide is hidden.]"
        texts = [text for tree in slide.iterfind("cSld/spTree") for text in self._shapes(tree)]
        texts += (self._paragraphs(part) for part in self._linked("diagramData"))
        texts += ("\n".join(_chart(part)) for part in self._linked("chart"))
        notes = (shape for part in self._linked("notesSlide") for shape in part.iter("sp"))
        spoken = joined(*(self._paragraphs(shape) for shape in notes if shape.find(".//ph[@type='body']") is not None))
        return spelt(joined(*texts, spoken and f"[Speaker's notes: {spoken}]"))

    def _linked(self, kind: str) -> list[Element]:
        return [self._package.xml(part) for part in self._package.linked(self._part, kind)]

    def _shapes(self, group: Element) -> Iterator[str]:
        for shape in sorted(group, key=_reading_order):
            if any(each.get("hidden") in _YES for each in shape.iterfind("*/cNvPr")):
                continue
            if shape.tag in ("grpSp", "AlternateContent"):
                yield from self._shapes(shape if shape.tag == "grpSp" else shape[0])
            elif shape.tag == "pic":
                self.has_pictures = True
            elif rows := list(shape.iter("tr")):
                cells = ((" ".join(self._paragraphs(cell).split()) for cell in row.iterfind("tc")) for row in rows)
                yield "\n".join(map("\t".join, cells))
            else:
                yield self._paragraphs(shape)

    def _paragraphs(self, holder: Element) -> str:
        return "\n".join(filter(str.strip, ("".join(map(self._run, each)) for each in holder.iter("p"))))

    def _run(self, run: Element) -> str:
        if run.tag == "br":
            return "\n"
        text, own = "".join(each.text or "" for each in run.iter("t")), run.find("rPr")
        if own is None:
            return text
        fonts = {each.tag: each.get("typeface", "") for each in own}
        rise = int(float(own.get("baseline", "0").removesuffix("%")))
        # The font of symbols draws only the private codes.
        text = "".join(in_font(each, fonts.get("sym", "")) if "\uf000" < each < "\uf100" else each for each in text)
        text = marked(text, Look(False, own.get("strike", "noStrike") != "noStrike", rise, fonts.get("latin", "")))
        link = own.find("hlinkClick")
        return text if link is None else linked(text, self._addresses.get(link.get("id", ""), ""))


def _reading_order(shape: Element) -> tuple[int, int, int]:
    """The title, then what the layout places, then the rest from the top."""
    is_title = any(each.get("type") in ("title", "ctrTitle") for each in shape.iterfind("*/nvPr/ph"))
    place = next(shape.iter("off"), Element(""))
    return not is_title, int(place.get("y", 0)), int(place.get("x", 0))


def _chart(chart: Element) -> Iterator[str]:
    """Its titles, and a line for each point."""
    yield from ("".join(each.text or "" for each in title.iter("t")) for title in chart.iter("title"))
    for series in chart.iter("ser"):
        labels = {each.get("idx"): each.findtext("v", "") for each in series.iterfind("cat//pt")}
        for point in series.iterfind("val//pt"):
            yield f"{series.findtext('tx//v', '')}\t{labels.get(point.get('idx'), '')}\t{point.findtext('v', '')}"
