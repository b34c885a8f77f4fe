"""A list that is too long to hold. It lies in JSON Lines files, and is read a chunk at a time.

The rows themselves say where a chunk ends. So two lists that differ in one row have all chunks but one in common.
"""

import hashlib
import shutil
import zlib
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

from wf_resources.errors import StorageError
from wf_resources.values import Json, LongList, decode, encode

LONGEST_HELD = 8 << 20
"""A list that weighs no more than this is an ordinary list."""
ROW_WEIGHT = 100
"""What a row weighs besides the bytes of its JSON. In memory, it takes several times both."""
_CHUNK_BYTES = 1 << 19


class Rows(LongList):
    """Can be gone through any number of times, by several threads at once."""

    def __init__(
        self, path: Any, length: int, digest: str, chunks: Sequence[Sequence[int]], *, is_one_file: bool = False
    ) -> None:
        """`path` is a `Path`, or an fsspec path: a folder with a file for each chunk, or in format 2 one file.

        `chunks` has the first row and byte of each chunk, and of the end.
        """
        self.path, self.length, self.digest, self.chunks, self._is_one_file = path, length, digest, chunks, is_one_file
        self._last_read: tuple[int, Sequence[bytes]] = 0, ()

    def __len__(self) -> int:
        return self.length

    def __iter__(self) -> Iterator[Json]:
        return chain.from_iterable(map(self._chunk, range(len(self.chunks) - 1)))

    @property
    def size(self) -> int:
        return self.chunks[-1][1]

    def at(self, indices: Iterable[int]) -> Iterator[Json]:
        first, lines = self._last_read
        for index in indices:
            if not 0 <= index - first < len(lines):
                number = bisect_right(self.chunks, index, key=lambda chunk: chunk[0]) - 1
                self._last_read = first, lines = self.chunks[number][0], self.chunk_bytes(number).split(b"\n")[:-1]
            yield self._decoded(lines[index - first])

    def _chunk(self, number: int) -> Json:
        return self._decoded(b"[" + self.chunk_bytes(number)[:-1].replace(b"\n", b",") + b"]")

    def chunk_bytes(self, number: int) -> bytes:
        start, end = self.chunks[number][1], self.chunks[number + 1][1]
        try:
            with (self.path if self._is_one_file else self.path / chunk_name(number)).open("rb") as file:
                file.seek(start * self._is_one_file)
                data: bytes = file.read(end - start)
        except Exception as error:  # Each fsspec backend has exceptions of its own.
            raise self._damage(getattr(error, "strerror", None) or str(error)) from error
        if len(data) != end - start:
            raise self._damage("it is cut short")
        return data

    def _decoded(self, data: bytes) -> Json:
        try:
            return decode(data)
        except ValueError as error:
            raise self._damage(str(error)) from error

    def _damage(self, cause: str) -> StorageError:
        return StorageError(
            f"The artifact {self.path} is missing or damaged: {cause}. "
            "`wf resume` or another run makes it again from the answers on record."
        )


def chunk_name(number: int) -> str:
    return f"{number:06}.jsonl"


def collect(rows: Iterable[Json], spare: Path) -> list[Json] | Rows:
    """The rows as a list or, if that would be long, in the folder `spare`."""
    held, size, rest = [], 0, iter(rows)
    for row in rest:
        held.append(row)
        size += len(encode(row)) + ROW_WEIGHT
        if size > LONGEST_HELD:
            try:
                return _write(chain(held, rest), spare)
            except BaseException:
                shutil.rmtree(spare, ignore_errors=True)
                raise
    return held


def _write(rows: Iterable[Json], path: Path) -> Rows:
    chunks, hashed = [(0, 0)], hashlib.sha256()
    for count, data in _chunks(rows):
        hashed.update(data)
        try:
            path.mkdir(parents=True, exist_ok=True)
            (path / chunk_name(len(chunks) - 1)).write_bytes(data)
        except OSError as error:
            raise StorageError(
                f"{path} cannot be written: {error.strerror}. Free some space, then resume; every answer is kept."
            ) from error
        chunks.append((chunks[-1][0] + count, chunks[-1][1] + len(data)))
    return Rows(path, chunks[-1][0], hashed.hexdigest()[:32], chunks)


def _chunks(rows: Iterable[Json]) -> Iterator[tuple[int, bytes]]:
    lines, size = [], 0
    for row in rows:
        lines.append(line := encode(row))
        size += len(line)
        may_end = size >= _CHUNK_BYTES // 4 and zlib.crc32(line) % _CHUNK_BYTES < len(line)
        if may_end or size >= 4 * _CHUNK_BYTES:
            yield len(lines), b"\n".join([*lines, b""])
            lines, size = [], 0
    if lines:
        yield len(lines), b"\n".join([*lines, b""])
