"""Steps' outputs, as JSON files in a folder or on S3."""

import contextlib
import hashlib
import re
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from wf_resources.errors import StorageError
from wf_resources.journal.records import ArtifactRef
from wf_resources.storage.rows import Rows, chunk_name
from wf_resources.storage.state import FOLDER, replacing
from wf_resources.values import Json, decode, encode_in_pieces

if TYPE_CHECKING:
    from upath import UPath

FORMAT = 3
"""Format 1 holds its `content`. A long list's `rows` lie beside it: one file in format 2, a folder in format 3."""

_SHARED = "shared"
"""The folder in which each large file has a second name, by its content, so that another run can take a third."""
_WORTH_SHARING = 1 << 16


@dataclass(eq=False)
class Artifact:
    id: str
    run_id: str
    name: str
    schema: dict[str, str]
    content: Json
    size: int | None = None
    """Known once it is stored."""
    rows_size: int = 0
    """The part of `size` that lies in files of rows."""

    @property
    def ref(self) -> ArtifactRef:
        stem = re.sub(r"\W+", "-", self.name, flags=re.ASCII)[:100]
        path = f"{self.run_id}/artifacts/{stem}.{self.id[:12]}.json"
        ref = {"id": self.id, "path": path, "schema": self.schema, "size": self.size}
        return {**ref, "rows_size": self.rows_size, "format": FORMAT} if self.rows_size else ref


class Artifacts:
    """Below `.wf/runs`, or below `location`: another folder, or a URL that fsspec knows."""

    def __init__(self, project: Path, location: str | None = None) -> None:
        self._project, self._location = project, location or f"{FOLDER}/runs"

    @cached_property
    def root(self) -> "Path | UPath":
        if "://" not in self._location:
            return self._project / Path(self._location).expanduser()
        from upath import UPath

        # Cloudflare R2 refuses an upload whose parts differ in size.
        is_s3 = self._location.startswith("s3")
        return UPath(self._location, fixed_upload_size=True) if is_s3 else UPath(self._location)

    def uri(self, ref: ArtifactRef) -> str:
        return str(self.root / ref["path"])

    def file_paths(self, files: dict[str, Json]) -> dict[str, Json]:
        """The full paths of a step's promised files. They are stored relative to the project, so that it can move."""

        def full(path: Json) -> Json:
            if isinstance(path, list):
                return list(map(full, path))
            return str(self._project / path) if isinstance(path, str) else path

        return {name: full(path) for name, path in files.items()}

    def exists(self, ref: ArtifactRef) -> bool:
        """Whether it is there, and whole."""
        with self._reaching(), contextlib.suppress(OSError):
            is_whole = (self.root / ref["path"]).stat().st_size == ref["size"] - ref.get("rows_size", 0)
            return bool(
                is_whole and sum(each.stat().st_size for each in self._row_files(ref)) == ref.get("rows_size", 0)
            )
        return False

    def save(self, artifact: Artifact) -> None:
        content = artifact.content
        stored = {"format": 1, "id": artifact.id, "schema": artifact.schema}
        try:
            if isinstance(content, Rows):
                artifact.rows_size = content.size
                for number in range(len(content.chunks) - 1):
                    self._put(self._rows(artifact.ref) / chunk_name(number), content.chunk_bytes(number))
                rows = {"count": len(content), "digest": content.digest, "chunks": content.chunks}
                stored.update(format=FORMAT, rows=rows)
            else:
                stored["content"] = content
            data = b"".join(encode_in_pieces(stored))
            self._put(self.root / artifact.ref["path"], data)
            artifact.size = len(data) + artifact.rows_size
        except Exception as error:  # Each fsspec backend has exceptions of its own.
            raise StorageError(
                f"{self.uri(artifact.ref)} cannot be written: {_cause(error)}. "
                "Free some space or fix the storage, then resume; every answer is kept."
            ) from error

    def load(self, ref: ArtifactRef) -> Json:
        try:
            stored = decode((self.root / ref["path"]).read_bytes())
            version, content = int(stored["format"]), stored.get("content")
            if version in (2, 3):
                rows = stored["rows"]
                content = Rows(self._rows(ref), rows["count"], rows["digest"], rows["chunks"], is_one_file=version == 2)
        except Exception as error:
            raise StorageError(
                f"The artifact {self.uri(ref)} is missing or damaged: {_cause(error)}. "
                "`wf resume` or another run makes it again from the answers on record."
            ) from error
        if version > FORMAT:
            raise StorageError(
                f"The artifact {self.uri(ref)} has format version {version}, "
                f"and this wf reads up to version {FORMAT}. Upgrade wf."
            )
        return content

    def drop(self, ref: ArtifactRef) -> None:
        with self._reaching():
            for path in (self.root / ref["path"], *self._row_files(ref)):
                path.unlink(missing_ok=True)
        self.sweep()

    def sweep(self) -> None:
        """Removes the shared files that no run has any more."""
        if isinstance(folder := self.root / _SHARED, Path):
            with contextlib.suppress(OSError):
                for path in [each for each in folder.iterdir() if each.stat().st_nlink == 1]:
                    path.unlink()
                folder.rmdir()

    def drop_run(self, run_id: str) -> None:
        folder = self.root / run_id
        if isinstance(folder, Path):
            shutil.rmtree(folder / "artifacts", ignore_errors=True)
            with contextlib.suppress(OSError):
                folder.rmdir()
            return
        with self._reaching():
            if folder.exists():
                folder.fs.rm(folder.path, recursive=True)

    @contextlib.contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            raise StorageError(
                f"The artifacts at {self._location} cannot be reached: {_cause(error)}. "
                "Check `storage.artifacts` in wf.yaml, and the variables with its address and keys."
            ) from error

    def _rows(self, ref: ArtifactRef) -> "Path | UPath":
        return self.root / (f"{ref['path']}.rows" if "format" in ref else f"{ref['path']}l")

    def _row_files(self, ref: ArtifactRef) -> "list[Path | UPath]":
        if "rows_size" not in ref or not (rows := self._rows(ref)).exists():
            return []
        return list(rows.iterdir()) if "format" in ref else [rows]

    def _put(self, path: "Path | UPath", data: bytes) -> None:
        """On a disk, bytes that any run has stored are given another name, and take no more room."""
        if not isinstance(path, Path):
            # An object store shows an upload only once it is complete.
            path.write_bytes(data)
            return
        shared = Path(str(self.root), _SHARED, hashlib.sha256(data).hexdigest())
        is_large = len(data) >= _WORTH_SHARING
        with contextlib.suppress(OSError):
            if is_large and shared.read_bytes() == data:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.hardlink_to(shared)
                return
        with replacing(path) as file:
            file.write(data)
        if is_large:
            with contextlib.suppress(OSError):
                shared.parent.mkdir(exist_ok=True)
                shared.unlink(missing_ok=True)
                shared.hardlink_to(path)


def _cause(error: Exception) -> str:
    return getattr(error, "strerror", None) or str(error) or type(error).__name__
