"""The text of files that take a parser. Each parser is loaded when it is first needed."""

import codecs
import contextlib
import re
from pathlib import Path

from wf_resources.sources.limits import check_size
from wf_resources.values import encode

VERSION = 2
"""Raise it when a file's text changes, so that what was parsed before is parsed again."""
FLOWING = ("docx", "odt")
"""The whole text of these is not that of their pages put together, since a page may end inside a word."""

Parsed = tuple[list[str], list[str]]
"""The text of each page, and warnings."""


def parse(path: Path, kind: str, paged: bool) -> Parsed:
    """Call it through `isolated`. Unless `paged`, a flowing document is one page."""
    match kind:
        case "image":
            from wf_resources.sources.documents.pictures import count_pages

            return [""] * count_pages(path), []
        case "pdf":
            from wf_resources.sources.documents.pdf import pdf_pages

            return pdf_pages(path)
        case "docx":
            from wf_resources.sources.documents.word import word_pages

            return word_pages(path, paged)
        case "odt":
            from wf_resources.sources.documents.opendocument import odt_pages

            return odt_pages(path, paged)
        case "pptx":
            from wf_resources.sources.documents.slides import slide_pages

            return slide_pages(path)
        case "xlsx":
            from wf_resources.sources.documents.sheets import sheet_pages

            return sheet_pages(path)
        case "epub":
            from wf_resources.sources.documents.web import epub_pages

            return epub_pages(path), []
        case "doc":
            from wf_resources.sources.documents.old_word import doc_text as read
        case "rtf":
            from wf_resources.sources.documents.rtf import rtf_text as read
        case "eml":
            from wf_resources.sources.documents.mail import mail_text as read
        case _:
            return [_parquet_text(path)], []
    text, warnings = read(path)
    return [text], warnings


def parse_html(path: Path, encoding: str | None) -> Parsed:
    """Call it through `isolated`."""
    from wf_resources.sources.documents.web import html_text
    from wf_resources.sources.files.encoding import TextFile

    warnings: list[str] = []
    return [html_text(TextFile(path, encoding or _declared(path), warnings.append).read())], warnings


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


def _parquet_text(path: Path) -> str:
    from wf_resources.sources.tables.parquet import parquet_rows

    lines, size = [], 0
    for row in parquet_rows(path):
        lines.append(encode(row).decode())
        size += len(lines[-1]) + 64
        check_size(size)
    return "\n".join(lines)
