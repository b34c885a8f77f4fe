"""A picture of one page, for a model to look at."""

from pathlib import Path

from wf_resources.errors import ItemError
from wf_resources.sources.documents.pictures import page_picture
from wf_resources.sources.limits import Unreadable
from wf_resources.sources.parsers import isolated


def render_page(path: Path, page: int) -> tuple[str, bytes]:
    """The media type and bytes of a page of a PDF or an image, counted from 1. Blocks, and raises ItemError."""
    try:
        return isolated(page_picture, path, page)
    except Unreadable as error:
        raise ItemError(error.naming(path.name)) from error
