"""The ZIP archives in which office programs save their files."""

import contextlib
import posixpath
import zipfile
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from wf_resources.sources.limits import check_archive

_MEDIA_TYPES = {b"opendocument.spreadsheet": "xlsx", b"opendocument.text": "odt", b"epub+zip": "epub"}


class Package:
    """Finds a part as Office does, whatever its letter case and its kind of slash."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        self._members = {_plain(name): name for name in archive.namelist()}

    @property
    def main(self) -> str:
        """The part that holds the document or the workbook, or nothing."""
        usual = ("word/document.xml", "xl/workbook.xml", "xl/workbook.bin")
        return next((part for part in (*self.linked("", "officeDocument"), *usual) if part in self._members), "")

    @property
    def kind(self) -> str | None:
        if "mimetype" in self._members:
            return next((kind for sign, kind in _MEDIA_TYPES.items() if sign in self._start("mimetype")), None)
        main = self.main
        if main.startswith("ppt/"):
            return "pptx"
        if main.startswith("xl/") or "workbook" in main:
            return "xlsx"
        return "docx" if main.startswith("word/") or (main and b"wordprocessingml" in self._start(main)) else None

    def linked(self, part: str, kind: str) -> list[str]:
        """The parts of this kind that `part` refers to."""
        found = (_target(part, link) for link in self._links(part) if link.get("Type", "").endswith(f"/{kind}"))
        return [target for target in dict.fromkeys(found) if target in self._members]

    def parts(self, part: str) -> dict[str, str]:
        """The parts that `part` refers to, by the ids of its links."""
        targets = {link.get("Id", ""): _target(part, link) for link in self._links(part)}
        return {name: target for name, target in targets.items() if target in self._members}

    def addresses(self, part: str) -> dict[str, str]:
        """Where its links out of the file lead, by their ids."""
        outward = (link for link in self._links(part) if link.get("TargetMode") == "External")
        return {link.get("Id", ""): link.get("Target", "") for link in outward}

    def _links(self, part: str) -> Element:
        folder, name = posixpath.split(part)
        return self.xml(posixpath.join(folder, "_rels", f"{name}.rels"))

    def xml(self, part: str) -> Element:
        """With no namespaces, in which the strict and the usual format differ. A missing part is empty."""
        if part not in self._members:
            return Element("")
        with self._archive.open(self._members[part]) as file:
            root = ElementTree.parse(file).getroot()
        for element in root.iter():
            element.tag = element.tag.rpartition("}")[2]
            if element.attrib:
                # Where two share a name, as a slide's id and its link's do, the one with a namespace wins.
                named = sorted(element.items(), key=lambda pair: "}" in pair[0])
                element.attrib = {name.rpartition("}")[2]: value for name, value in named}
        return root

    def read(self, part: str) -> bytes:
        """A missing part is empty."""
        return self._archive.read(self._members[name]) if (name := _plain(part)) in self._members else b""

    def _start(self, part: str) -> bytes:
        with self._archive.open(self._members[part]) as file:
            return file.read(1024)


@contextlib.contextmanager
def opened_package(path: Path) -> Iterator[Package]:
    """Refuses one that would unpack past the limits."""
    check_archive(path)
    with zipfile.ZipFile(path) as archive:
        yield Package(archive)


def _target(part: str, link: Element) -> str:
    return _plain(posixpath.join("/", posixpath.dirname(part), unquote(link.get("Target", ""))))


def _plain(name: str) -> str:
    return posixpath.normpath(name.replace("\\", "/")).lstrip("/").lower()


def setting(element: Element | None, path: str, default: str = "") -> str:
    """The `val` of the element at this path."""
    found = None if element is None else element.find(path)
    return default if found is None else found.get("val", default)
