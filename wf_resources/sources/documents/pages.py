"""Pictures of pages, for a model to look at."""

from pathlib import Path

from wf_resources.errors import ItemError
from wf_resources.sources.documents.pictures import page_pictures, pdf_length
from wf_resources.sources.files.parsers import isolated
from wf_resources.sources.limits import Unreadable


def render_pages(path: Path, page: int | None) -> list[tuple[str, bytes]]:
    """The media type and bytes of a page of a PDF or an image, or of each of an image's. Blocks; raises ItemError."""
    try:
        return isolated(page_pictures, path, page)
    except Unreadable as error:
        raise ItemError(error.naming(path.name)) from error


def count_pdf_pages(path: Path) -> int:
    """Blocks; raises ItemError."""
    try:
        return isolated(pdf_length, path)
    except Unreadable as error:
        raise ItemError(error.naming(path.name)) from error
