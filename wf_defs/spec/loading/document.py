"""A file that a user wrote, and the mistakes found in it."""

import codecs
import copy
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TypeAlias

from wf_resources.errors import UsageError
from wf_resources.sources.files.yaml_reader import Place, YamlError, read_yaml_with_places
from wf_resources.values import Json

LARGEST_FILE = 5_000_000

Where: TypeAlias = tuple[str | int, ...]
"""The keys and indexes that lead to a value."""


@dataclass(frozen=True, order=True)
class Mistake:
    file: str
    line: int
    message: str

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: {self.message}"


def in_order(mistakes: Iterable[Mistake]) -> list[Mistake]:
    return sorted(set(mistakes))


def refuse(mistakes: Iterable[Mistake]) -> None:
    """Raises UsageError if there are any."""
    if found := in_order(mistakes):
        raise UsageError("\n".join(map(str, found)))


def read_text(path: Path) -> str:
    """The file's text, with plain line ends. Raises YamlError, whose message says why there is none."""
    try:
        if not path.is_file():
            raise YamlError(1, "It is not a file." if path.exists() else "There is no such file.")
        with path.open("rb") as file:
            data = file.read(LARGEST_FILE + 1)
    except (OSError, UnicodeError) as error:
        raise YamlError(1, f"It cannot be read: {getattr(error, 'strerror', error)}.") from None
    if len(data) > LARGEST_FILE:
        raise YamlError(1, f"It is larger than the limit of {LARGEST_FILE // 10**6} MB.")
    try:
        return data.decode(_encoding(data)).replace("\r\n", "\n").replace("\r", "\n")
    except UnicodeDecodeError as error:
        raise YamlError(data.count(b"\n", 0, error.start) + 1, "It is not UTF-8 text. Save it as UTF-8.") from None


def _encoding(data: bytes) -> str:
    if data.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32"
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    return {0: "utf-16-be", 1: "utf-16-le"}.get(data[:2].find(0), "utf-8-sig")


class YamlFile:
    """A YAML file. If it cannot be read, `is_readable` is false and `mistakes` says why."""

    def __init__(self, root: Path, path: Path) -> None:
        self.root = root
        self.path = path
        self.name = os.path.relpath(path, root)
        self.mistakes: list[Mistake] = []
        self.included: dict[Where, str] = {}
        """The files from which texts were taken, by the place that names each."""
        self.text = ""
        self.data: Json = None
        self._place = Place(1)
        self._edits: dict[Where, str] = {}
        try:
            self.text = read_text(path)
            self.data, self._place = read_yaml_with_places(self.text)
        except YamlError as error:
            self.mistakes.append(Mistake(self.name, error.line, error.message))
        self.is_readable = not self.mistakes

    def edited(self, data: Json, where: Where, source: str) -> "YamlFile":
        """A copy with other data. A mistake at `where` is laid at the door of `source`."""
        edited = copy.copy(self)
        edited.data, edited.mistakes, edited.included = data, [], {}
        edited._edits = {**self._edits, where: source}
        return edited

    def report(self, where: Where, message: str) -> None:
        self.mistakes.append(self.mistake(where, message))

    def mistake(self, where: Where, message: str, before: str | None = None) -> Mistake:
        """`before` is all that precedes the mistake within the text at `where`."""
        if before is not None and where in self.included:
            return Mistake(self.included[where], before.count("\n") + 1, message)
        place = self._nearest_place(where)
        if source := self._editor_of(where):
            return Mistake(self.name, place.line, f"with {source}: {message}")
        line = place.line if before is None or place.scalar is None else self._line_within(place, before)
        return Mistake(self.name, line, message)

    def comment_after(self, where: Where) -> str:
        """The comment that ends an unquoted text."""
        scalar = self._nearest_place(where).scalar
        if scalar is None or scalar.style or "#" not in self.text or self._editor_of(where):
            return ""
        rest = self._lines[scalar.end_mark.line][scalar.end_mark.column :].strip()
        return rest if rest.startswith("#") else ""

    @cached_property
    def _lines(self) -> list[str]:
        """The lines, as the parser counts them."""
        return re.split("[\n\x85\u2028\u2029]", self.text)

    def _editor_of(self, where: Where) -> str | None:
        return next((source for place, source in self._edits.items() if where[: len(place)] == place), None)

    def _nearest_place(self, where: Where) -> Place:
        place = self._place
        for part in where:
            if part not in place.parts:
                break
            place = place.parts[part]
        return place

    def _line_within(self, place: Place, before: str) -> int:
        """Folding and indentation change only white space, so the other characters are counted off."""
        scalar = place.scalar
        first: int = scalar.start_mark.line
        lines = self._lines[first : scalar.end_mark.line + 1] or [""]
        lines[0] = "" if scalar.style in ("|", ">") else lines[0][scalar.start_mark.column + bool(scalar.style) :]
        left = len("".join(before.split()))
        for offset, line in enumerate(lines):
            if scalar.style == '"':
                line = re.sub(r"\\(.?)", lambda escape: escape[1].strip("nrt"), line)
            left -= len("".join((line.replace("''", "'") if scalar.style == "'" else line).split()))
            if left < 0:
                return first + offset + 1
        return place.line
