"""One file as a document: what it really is, and its text."""

import functools
import re
import zipfile
from pathlib import Path

from wf_resources.sources.base import Parse, Warn
from wf_resources.sources.documents.looks import joined
from wf_resources.sources.documents.parsing import FLOWING, Parsed, parse
from wf_resources.sources.documents.pdf.pages import is_pdf, listed
from wf_resources.sources.documents.pictures import is_image
from wf_resources.sources.files.office import Package
from wf_resources.sources.files.options import PathOptions
from wf_resources.sources.files.parsers import isolated
from wf_resources.sources.files.text import Binary, TextFile
from wf_resources.sources.limits import Unreadable, check_size, translating
from wf_resources.sources.tables.excel import OLD_OFFICE
from wf_resources.values import Json

_MARKUP = {"html": "html", "htm": "html", "xhtml": "html", "eml": "eml", "mht": "eml", "mhtml": "eml"}
_BINARY = ("pdf", "docx", "pptx", "odt", "epub", "xlsx", "xlsm", "xlsb", "ods")
_NOT_READ = {"ppt": "pptx", "pps": "pptx", "odp": "pptx", "msg": "eml", "pages": "docx"}
"""What to save each as."""
_DOCUMENTS = (*_BINARY, *_NOT_READ, "doc", "xls", "rtf")
_HTML = re.compile(rb"(\xef\xbb\xbf)?\s*<(!doctype html|html|table)", re.IGNORECASE)
_FOR_A_SCAN = "To show a scan to a model, use `pages: true` and `attach`."


class Picture(Binary):
    def __init__(self) -> None:
        super().__init__("it is an image. To show it to a model, use `pages: true` and `attach`.")


class Document:
    """Its methods raise Unreadable, whichever library failed. `name` is the path as the user knows it."""

    def __init__(self, path: Path, name: str, options: PathOptions, warn: Warn, cached: Parse | None = None) -> None:
        self._path = path
        self._name = name
        self._options = options
        self._warn: Warn = lambda message: warn(f"{name}: {message}")
        self._parse = cached or functools.partial(isolated, parse)
        suffix = Path(name).suffix.lower()[1:]
        # For many files, `format: text` asks for markup as it is. It does not make a damaged PDF a text.
        keeps_suffix = options.format == "text" and suffix in _DOCUMENTS and options.path != name
        self._claimed = suffix if keeps_suffix else options.format or suffix

    def text(self) -> str:
        kind, (pages, _, has_pictures) = self._read(paged=False)
        if kind is None:
            return pages[0]
        if not any(pages) and (kind in ("pdf", "image") or has_pictures):
            raise Unreadable(f"it has no text. {_FOR_A_SCAN}")
        if kind == "pdf" and (blank := [number for number, text in enumerate(pages, 1) if not text]):
            self._warn(f"it has no text on page {listed(blank)}. {_FOR_A_SCAN}")
        if kind in ("pdf", "pptx"):
            pages = [text or f"[Page {number} has no text that can be read.]" for number, text in enumerate(pages, 1)]
        return "\n".join(pages) if kind == "xlsx" else joined(*pages)

    def pages(self) -> list[str]:
        kind, (pages, _, has_pictures) = self._read(paged=True)
        if kind not in ("pdf", "image") and not any(map(str.strip, pages)):
            # A page with no text is one to attach, which this is not.
            if has_pictures:
                raise Unreadable("it has only pictures. To show them to a model, save it as PDF.")
            self._warn("it is empty, so it has no pages.")
            return []
        return pages

    def rows(self) -> list[Json]:
        """As one of many files: a row for it, or for each of its pages."""
        if not self._options.pages:
            return [{"path": self._name, "text": self.text()}]
        return [{"path": self._name, "page": number, "text": text} for number, text in enumerate(self.pages(), 1)]

    def signature(self) -> str | None:
        """The format that the content has, whatever the name says."""
        start = self.start
        if is_pdf(start, named_so=self._claimed == "pdf"):
            return "pdf"
        if start.startswith(b"PAR1\x15"):
            return "parquet"
        if start.lstrip().startswith(b"{\\rtf") and self._options.format != "text":
            return "rtf"
        if is_image(start):
            return "image"
        if not start.startswith((OLD_OFFICE, b"PK\x03\x04")):
            return None
        try:
            kind = _zipped_kind(self._path) if start.startswith(b"PK") else _old_office_kind(self._path)
        except (zipfile.BadZipFile, OSError) as error:
            if self._claimed not in _DOCUMENTS:
                raise Binary from None
            raise Unreadable(f"it is damaged ({error}). Get or save it again.") from error
        if kind:
            return kind
        if self._claimed in _NOT_READ:
            raise Unreadable(f"wf does not read {self._claimed} files. Save it as {_NOT_READ[self._claimed]} or PDF.")
        raise self._mistaken() if self._claimed in _DOCUMENTS else Binary

    @functools.cached_property
    def start(self) -> bytes:
        """The first bytes, by which formats are told."""
        with self._path.open("rb") as file:
            return file.read(1024)

    def _mistaken(self) -> Unreadable:
        return Unreadable(f"it is no {self._claimed} file. Get it again, or set `format` to what it is.")

    def _kind(self) -> str | None:
        """None for plain text."""
        if Path(self._name).name.startswith(("~$", "._")) and self._claimed in _DOCUMENTS:
            raise Binary  # Office and macOS leave these beside a document.
        if kind := self.signature() or _MARKUP.get(self._claimed):
            return kind
        start = self.start
        if self._claimed in ("doc", "xls") and _HTML.match(start):
            return "html"
        if self._claimed == "doc" and start.startswith(b"MIME-Version"):
            return "eml"
        if self._claimed in _BINARY or (self._claimed in ("doc", "xls", "rtf") and (b"\0\0" in start or not start)):
            raise self._mistaken()
        return None

    def _read(self, *, paged: bool) -> tuple[str | None, Parsed]:
        path = self._path
        with translating():
            check_size(path.stat().st_size)
            if (kind := self._kind()) is None:
                return None, Parsed([TextFile(path, self._options.encoding, self._warn).read()])
            # A TIFF file is a scan or a fax. Other images in a folder are mostly its logos and photos.
            if kind == "image" and not paged and self._claimed not in ("tif", "tiff", *_DOCUMENTS):
                raise Picture
            if kind == "html":  # It is quick to parse, and its encoding may be stated.
                parsed = isolated(parse, path, kind, self._options.encoding)
            else:
                parsed = self._parse(path, kind, paged) if kind in FLOWING else self._parse(path, kind)
        for warning in parsed.warnings:
            self._warn(warning)
        if parsed.has_pictures:
            self._warn("its pictures are not read. If they hold text, save it as PDF.")
        return kind, parsed


def _zipped_kind(path: Path) -> str | None:
    with zipfile.ZipFile(path) as archive:
        return Package(archive).kind


def _old_office_kind(path: Path) -> str | None:
    import olefile

    with olefile.OleFileIO(str(path)) as file:
        if file.exists("EncryptedPackage"):
            raise Unreadable("it is protected by a password. Save a copy without one.")
        return (
            "doc" if file.exists("WordDocument") else "xlsx" if file.exists("Workbook") or file.exists("Book") else None
        )
