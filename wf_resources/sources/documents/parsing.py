"""The text of files that take a parser. Each parser is loaded when it is first needed."""

import pkgutil
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

VERSION = 3
"""Raise it when a file's text changes, so that what was parsed before is parsed again."""
FLOWING = ("docx", "odt")
"""The whole text of these is not that of their pages put together, since a page may end inside a word."""

_PARSERS = {
    "doc": "documents.office.old_word:doc_text",
    "docx": "documents.office.word:word_pages",
    "eml": "documents.mail:mail_text",
    "epub": "documents.web:epub_pages",
    "html": "documents.web:web_page",
    "image": "documents.pictures:image_pages",
    "odt": "documents.office.opendocument:odt_pages",
    "parquet": "tables.parquet:parquet_text",
    "pdf": "documents.pdf.pages:pdf_pages",
    "pptx": "documents.office.slides:slide_pages",
    "rtf": "documents.office.rtf:rtf_text",
    "xlsx": "documents.office.sheets:sheet_pages",
}


class Parsed(NamedTuple):
    pages: list[str]
    warnings: Sequence[str] = ()
    has_pictures: bool = False
    """Pictures are not read, and may hold text."""


def parse(path: Path, kind: str, *options: object) -> Parsed:
    """Call it through `isolated`. A flowing format takes whether to cut it into pages, and HTML its encoding."""
    parsed: Parsed = pkgutil.resolve_name(f"wf_resources.sources.{_PARSERS[kind]}")(path, *options)
    return parsed
