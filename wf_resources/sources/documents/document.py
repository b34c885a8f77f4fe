"""One file as a document: what it really is, and its text."""

import zipfile
from pathlib import Path

from wf_resources.sources.base import Parse, Warn
from wf_resources.sources.documents.parsing import parse
from wf_resources.sources.documents.pdf import is_pdf
from wf_resources.sources.documents.pictures import is_image
from wf_resources.sources.encoding import Binary, TextFile
from wf_resources.sources.excel import OLD_OFFICE
from wf_resources.sources.limits import Unreadable, check_size, translating
from wf_resources.sources.office import Package
from wf_resources.sources.options import PathOptions
from wf_resources.sources.parsers import isolated
from wf_resources.values import Json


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
        self._cached = cached
        self._claimed = options.format or Path(name).suffix.lower()[1:]

    def text(self) -> str:
        return self._pages(paged=False)[0]

    def pages(self) -> list[str]:
        return self._pages(paged=True)

    def rows(self) -> list[Json]:
        """As one of many files: a row for it, or for each of its pages."""
        if not self._options.pages:
            return [{"path": self._name, "text": self.text()}]
        pages = enumerate(self._pages(paged=True), 1)
        return [{"path": self._name, "page": number, "text": text} for number, text in pages]

    def signature(self) -> str | None:
        """The binary format that the content has, whatever the name says."""
        with self._path.open("rb") as file:
            start = file.read(1024)
        if is_pdf(start, named_so=self._claimed == "pdf"):
            return "pdf"
        if start.startswith(b"PAR1\x15"):
            return "parquet"
        if start.startswith(OLD_OFFICE):
            return "xlsx"
        if is_image(start):
            return "image"
        if not start.startswith(b"PK\x03\x04"):
            return None
        with zipfile.ZipFile(self._path) as archive:
            if kind := Package(archive).kind:
                return kind
        raise Binary

    def _pages(self, *, paged: bool) -> list[str]:
        with translating():
            check_size(self._path.stat().st_size)
            if (kind := self.signature()) is None:
                if paged and self._claimed in ("pdf", "docx"):
                    raise Unreadable(f"it is no {self._claimed} file. Get it again, or set `format` to what it is.")
                text = TextFile(self._path, self._options.encoding, self._warn).read()
                if paged and not text.strip():  # A page with no text is one to attach, which this is not.
                    self._warn("it is empty, so it has no pages.")
                    return []
                return [text]
            if kind == "image" and not paged:
                raise Picture
            path = self._path
            pages, warnings = self._cached(path, kind, paged) if self._cached else isolated(parse, path, kind, paged)
        for warning in warnings:
            self._warn(warning)
        return pages
