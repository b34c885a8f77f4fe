"""Turns a step's `attach` into parts of a message."""

import asyncio
import contextlib
import os
from collections.abc import Sequence
from pathlib import Path
from stat import S_ISREG

from wf_defs.spec.templating.data import as_json, holds_placeholder
from wf_defs.steps.base import StepContext
from wf_defs.steps.data.paths import locate
from wf_resources.errors import ItemError
from wf_resources.providers.attachments import Attachments, media_type, name_of
from wf_resources.providers.messages import PAGE_TOKENS, File, Message, files_in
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
        path, own = locate(context, name), context.own_changes
        parts: list[File] = own.as_read(
            context.key, [name, page], lambda: own.content(path), lambda: _parts(name, path, page, context)
        )
        return parts
    except OSError as error:
        raise ItemError(
            f"{name} cannot be attached: {error.strerror}. A relative path starts at the project."
        ) from None


def file_tokens(context: StepContext, messages: Sequence[Message]) -> int:
    """An estimate. Blocks while it counts a PDF's pages for the first time in a run."""
    return PAGE_TOKENS * sum(_files_of(context).pages(file["sha256"]) for file in files_in(messages))


def _files_of(context: StepContext) -> "_Files":
    return context.services.keep("attached files", lambda: _Files(context))


def _parts(name: str, path: Path, page: int | None, context: StepContext) -> list[File]:
    status = path.stat()
    if not S_ISREG(status.st_mode):
        raise ItemError(f"{name} cannot be attached: it is not a file.")
    parts = _files_of(context).parts(name, path, page, status)
    return [{"type": "file", "media_type": kind, "sha256": sha256} for kind, sha256 in parts]


class _Files:
    """The files that one run attaches. A page that an earlier run has drawn is not drawn again."""

    def __init__(self, context: StepContext) -> None:
        from wf_resources.sources.documents.cache import Cache

        self._attachments = Attachments(context.artifacts)
        self._keep = name_of if context.preview else self._attachments.keep
        self._cache = Cache(context.services.project, lambda _: not context.preview)
        self._known: dict[object, list[tuple[str, str]]] = {}
        self._pdfs: dict[str, Path] = {}
        self._pages: dict[str, int] = {}

    async def close(self) -> None:
        await asyncio.to_thread(self._cache.close)

    def parts(self, name: str, path: Path, page: int | None, status: os.stat_result) -> list[tuple[str, str]]:
        """The media type and the SHA-256 of each."""
        key = str(path), page, status.st_size, status.st_mtime_ns
        if key not in self._known:
            self._known[key] = self._read(name, path, page, status.st_size)
        return self._known[key]

    def pages(self, sha256: str) -> int:
        if sha256 in self._pdfs and sha256 not in self._pages:
            from wf_resources.sources.documents.pictures import count_pdf_pages

            # Whether a damaged file can be read is for the vendor to say.
            with contextlib.suppress(ItemError):
                self._pages[sha256] = count_pdf_pages(self._pdfs[sha256])
        return self._pages.get(sha256, 1)

    def _read(self, name: str, path: Path, page: int | None, size: int) -> list[tuple[str, str]]:
        with path.open("rb") as file:
            kind = media_type(file.read(_HEAD))
        is_pdf = kind == "application/pdf"
        if kind and page is None and (is_pdf or (size <= _LARGEST_PLAIN_IMAGE and _needs_no_change(path))):
            if size > _LARGEST_MB << 20:
                advice = "Attach single pages: read it with `pages: true`."
                raise ItemError(f"{name} has more than {_LARGEST_MB} MB. {advice}")
            sha256 = self._keep(path.read_bytes())
            if is_pdf:
                self._pdfs[sha256] = path
            return [(kind, sha256)]

        def draw() -> tuple[list[str], list[str]]:
            from wf_resources.sources.documents.pictures import render_pages

            pictures = render_pages(path, page)
            return [kind for kind, _ in pictures], [self._keep(content) for _, content in pictures]

        try:
            drawn = self._cache.recall(
                path, f"picture {page}", draw, lambda old: all(map(self._attachments.has, old[1]))
            )
        except ItemError as error:
            advice = "" if kind or page else " Only images and PDFs can be; put other text into the prompt with `read`."
            raise ItemError(f"{name} cannot be attached: {error}{advice}") from None
        return list(zip(*drawn, strict=True))


def _needs_no_change(path: Path) -> bool:
    """Vendors refuse an image of over 8,000 pixels a side, and some neither turn it upright nor give it a ground."""
    from PIL import ExifTags, Image

    try:
        with Image.open(path) as image:
            if max(image.size) > 8000 or image.getexif().get(ExifTags.Base.Orientation, 1) != 1:
                return False
            # Where all pixels are equally solid, a server that drops transparency loses nothing.
            solidity = image.convert("RGBA").getchannel("A").getextrema() if image.has_transparency_data else (255, 255)
            return solidity[0] == solidity[1] != 0
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        return False
