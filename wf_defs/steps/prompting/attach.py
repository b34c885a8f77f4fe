"""Turns a step's `attach` into parts of a message."""

from pathlib import Path
from stat import S_ISREG

from wf_defs.spec.templating.data import as_json, holds_placeholder
from wf_defs.steps.base import StepContext
from wf_defs.steps.data.paths import locate
from wf_resources.errors import ItemError
from wf_resources.providers.attachments import Attachments, media_type, name_of
from wf_resources.providers.messages import File
from wf_resources.values import Json

_LARGEST_MB = 20
"""In base64 that is 27 MB, and Anthropic takes 32 in a request."""
_LARGEST_PLAIN_IMAGE = 3_500_000
_HEAD = 1024


def attached(value: Json, context: StepContext) -> list[File]:
    """Blocks while it reads a file for the first time in a run."""
    if isinstance(value, list):
        return [file for each in value for file in attached(each, context)]
    if value is None or value == "":
        return []
    name, page = (value.get("path"), value.get("page")) if isinstance(value, dict) else (value, None)
    if context.preview and holds_placeholder([name, page]):
        return []
    if isinstance(page, str):  # A cell of a CSV file.
        page = int(page) if page.isdecimal() and len(page) < 10 else page or None
    if not (isinstance(name, str) and name) or not (page is None or (type(page) is int and page > 0)):
        raise ItemError(
            f"`attach` takes a path, or a row with a `path` and perhaps a `page` from 1, not {as_json(value)[:200]}."
        )
    try:
        return [_part(name, locate(context, name), page, context)]
    except OSError as error:
        raise ItemError(
            f"{name} cannot be attached: {error.strerror}. A relative path starts at the project."
        ) from None


def _part(name: str, path: Path, page: int | None, context: StepContext) -> File:
    status = path.stat()
    if not S_ISREG(status.st_mode):
        raise ItemError(f"{name} cannot be attached: it is not a file.")
    known: dict[object, tuple[str, str]] = context.services.keep("attached files", dict)
    key = str(path), page, status.st_size, status.st_mtime_ns
    if key not in known:
        kind, content = _content(name, path, page, status.st_size)
        known[key] = kind, name_of(content) if context.preview else Attachments(context.artifacts).keep(content)
    return {"type": "file", "media_type": known[key][0], "sha256": known[key][1]}


def _content(name: str, path: Path, page: int | None, size: int) -> tuple[str, bytes]:
    with path.open("rb") as file:
        kind = media_type(file.read(_HEAD))
    is_pdf = kind == "application/pdf"
    if kind and page is None and (is_pdf or (size <= _LARGEST_PLAIN_IMAGE and _needs_no_change(path))):
        if size > _LARGEST_MB << 20:
            raise ItemError(f"{name} has more than {_LARGEST_MB} MB. Attach single pages: read it with `pages: true`.")
        return kind, path.read_bytes()
    from wf_resources.sources.documents.pages import render_page

    try:
        return render_page(path, page or 1)
    except ItemError as error:
        advice = "" if kind or page else " Only images and PDFs can be; put other text into the prompt with `read`."
        raise ItemError(f"{name} cannot be attached: {error}{advice}") from None


def _needs_no_change(path: Path) -> bool:
    """Vendors refuse an image of over 8,000 pixels a side, and some do not turn a photo upright."""
    from PIL import ExifTags, Image

    try:
        with Image.open(path) as image:
            is_turned = image.format == "JPEG" and image.getexif().get(ExifTags.Base.Orientation, 1) != 1
            return max(image.size) <= 8000 and not is_turned
    except (OSError, ValueError, Image.DecompressionBombError):
        return False
