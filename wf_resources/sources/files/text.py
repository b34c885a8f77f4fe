"""Text files, in the encoding that is stated or that chardet finds."""

import codecs
import contextlib
import functools
import itertools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TextIO

from wf_resources.sources.files.encoding import encoding_of
from wf_resources.sources.limits import MAX_BYTES, Unreadable, check_size

_SAMPLE = 2**16
_MOST_SAMPLES = 1000


class Binary(Unreadable):
    def __init__(self, cause: str = "it is a binary file, not text. Save it as CSV, xlsx, JSON, PDF or text.") -> None:
        super().__init__(cause)


class TextFile:
    """Every kind of line end reads as a line feed."""

    def __init__(self, path: Path, stated: str | None, warn: Callable[[str], None]) -> None:
        self.path, self._stated, self._warn = path, stated, warn

    @functools.cached_property
    def encoding(self) -> str:
        name = codecs.lookup(self._stated or self._detected()).name
        return "utf-8-sig" if name == "utf-8" else name

    def read(self) -> str:
        check_size(self.path.stat().st_size)
        with self._opened() as file:
            return file.read()

    def utf8(self) -> bytes:
        """In pieces, because one emoji would make the whole as text four times as large."""
        check_size(self.path.stat().st_size)
        with self._opened() as file:
            return b"".join(map(str.encode, iter(functools.partial(file.read, _SAMPLE), "")))

    def lines(self) -> Iterator[str]:
        with self._opened() as file:
            for line in iter(functools.partial(file.readline, MAX_BYTES), ""):
                if len(line) == MAX_BYTES:
                    raise Unreadable(f"it has a line of more than {MAX_BYTES >> 20} MB, the limit for one row.")
                yield line

    @contextlib.contextmanager
    def _opened(self) -> Iterator[TextIO]:
        try:
            with self.path.open(encoding=self.encoding) as file:
                yield file
        except UnicodeError:
            raise self._invalid(self.encoding) from None

    def _detected(self) -> str:
        if (name := encoding_of(sample := self._sample())) is None:
            raise Binary
        if not name.startswith("utf"):
            foreign = [letter for letter in sample.decode(errors="replace") if not letter.isascii()]
            if 2 * foreign.count("\ufffd") <= len(foreign):  # Damaged UTF-8, whose sound letters would be garbled.
                raise self._invalid("utf-8")
            self._warn(f"it is not UTF-8, and is read as {name}. If letters look wrong, set `encoding`.")
        return name

    def _sample(self) -> bytes:
        """The first part that is more than ASCII, which says nothing of an encoding."""
        with self.path.open("rb") as file:
            pieces = iter(lambda: file.read(_SAMPLE) + file.readline(_SAMPLE), b"")
            if b"\0" in (start := next(pieces, b"")) or not start.isascii():
                return start
            return next(itertools.filterfalse(bytes.isascii, itertools.islice(pieces, _MOST_SAMPLES)), b"")

    def _invalid(self, encoding: str) -> Unreadable:
        with self.path.open(encoding=encoding, errors="replace") as file:
            line = next((number for number, text in enumerate(file, 1) if "\ufffd" in text), None)
        name = encoding.removesuffix("-sig").upper()
        return Unreadable(
            f"this line is not valid {name}. Save the file as UTF-8, or set `encoding` (such as cp1252).", line
        )
