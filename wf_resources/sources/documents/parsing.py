"""The text of files that take a parser: PDFs, Word files, workbooks, Parquet and images."""

from pathlib import Path

from wf_resources.sources.documents.pdf import listed, pdf_pages
from wf_resources.sources.documents.pictures import count_pages
from wf_resources.sources.documents.word import word_pages
from wf_resources.sources.excel import excel_pages
from wf_resources.sources.limits import check_size
from wf_resources.values import encode

VERSION = 1
"""Raise it when a file's text changes, so that what was parsed before is parsed again."""

Parsed = tuple[list[str], list[str]]
"""The text of each page, or the whole text as one, and warnings."""


def parse(path: Path, kind: str, paged: bool) -> Parsed:
    """Call it through `isolated`."""
    match kind:
        case "image":
            return [""] * count_pages(path), []
        case "pdf":
            pages, warnings = pdf_pages(path)
            return (pages, warnings) if paged else (["\n\n".join(filter(None, pages))], _blanks(pages) + warnings)
        case "docx":
            return word_pages(path, paged)
        case "xlsx":
            pages, warnings = excel_pages(path)
            return pages if paged else ["\n".join(pages)], warnings
        case _:
            from wf_resources.sources.parquet import parquet_rows

            lines, size = [], 0
            for row in parquet_rows(path):
                lines.append(encode(row).decode())
                size += len(lines[-1]) + 64
                check_size(size)
            return ["\n".join(lines)], []


def _blanks(pages: list[str]) -> list[str]:
    if not (blank := [number for number, text in enumerate(pages, 1) if not text]):
        return []
    where = "" if len(blank) == len(pages) else f" on page {listed(blank)}"
    return [f"it has no text{where}. To show a scan to a model, use `pages: true` and `attach`."]
