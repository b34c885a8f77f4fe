"""The files that prompts have carried. Each is kept once, under its SHA-256."""

from __future__ import annotations

import hashlib
import io
import re
from pathlib import Path
from typing import TYPE_CHECKING

from wf_resources.errors import StorageError
from wf_resources.storage.artifacts import Artifacts
from wf_resources.storage.state import replacing

if TYPE_CHECKING:
    from upath import UPath

FOLDER = "attachments"
_SIGNS = {
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"RIFF.{4}WEBP",
    "application/pdf": rb".{0,1000}?%PDF-\d",
}


def media_type(content: bytes) -> str | None:
    """None, unless it is of a type that all vendors take."""
    return next((name for name, sign in _SIGNS.items() if re.match(sign, content, re.DOTALL)), None)


def name_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def shrunk(content: bytes, side: int) -> bytes:
    """The image in its own format, with no side longer than this."""
    from PIL import Image

    with Image.open(io.BytesIO(content)) as image:
        if max(image.size) <= side:
            return content
        kind = "JPEG" if image.format == "MPO" else image.format
        smooth = image.convert("RGB")
    smooth.thumbnail((side, side), Image.Resampling.LANCZOS)
    smooth.save(data := io.BytesIO(), kind, quality=90)
    return data.getvalue()


class Attachments:
    """Its methods block, and raise StorageError."""

    def __init__(self, artifacts: Artifacts) -> None:
        self._folder = artifacts.root / FOLDER

    def keep(self, content: bytes) -> str:
        path = self._path(name := name_of(content))
        try:
            if not path.exists():
                write_whole(path, content)
        except OSError as error:
            raise StorageError(f"An attached file cannot be kept in {self._folder}: {error}.") from error
        return name

    def has(self, sha256: str) -> bool:
        return self._path(sha256).exists()

    def load(self, sha256: str) -> bytes:
        try:
            return self._path(sha256).read_bytes()
        except OSError as error:
            raise StorageError(f"The attached file {sha256} cannot be read from {self._folder}: {error}.") from error

    def _path(self, sha256: str) -> Path | UPath:
        if not re.fullmatch(r"[0-9a-f]{64}", sha256):
            raise StorageError(f"{sha256!r} is not the name of an attached file.")
        return self._folder / sha256


def write_whole(path: Path | UPath, content: bytes) -> None:
    """An object store shows an object only once it is whole."""
    if isinstance(path, Path):
        with replacing(path) as file:
            file.write(content)
    else:
        path.write_bytes(content)
