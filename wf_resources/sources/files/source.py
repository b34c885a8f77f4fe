"""`read: PATH`: a file, a folder or a glob."""

import contextlib
import dataclasses
import os
import threading
from collections.abc import Iterator
from pathlib import Path

from pydantic import ValidationError

from wf_resources.errors import ItemError
from wf_resources.sources.base import Reading, Source, Warn, Written, holds_template
from wf_resources.sources.documents.document import Document
from wf_resources.sources.files.folders import COLUMNS, Folder, split_glob
from wf_resources.sources.files.formats import DataFile
from wf_resources.sources.files.options import PathOptions
from wf_resources.sources.limits import Unreadable
from wf_resources.sources.tables.parquet import parquet_problems
from wf_resources.values import Json
from wf_resources.workspace.paths import from_project

_FOR_ONE_FILE = ("format", "delimiter", "header", "pad_rows", "sheet")


def _ignore(message: str) -> None:
    pass


def read_file(path: Path, warn: Warn = _ignore) -> Json:
    """The value of a file, as a `read` step gives it. Raises ItemError."""
    reading = Reading(Path.cwd(), lambda name: Path(name).resolve(), warn)
    value = PathSource(PathOptions(path=str(path)), reading).read()
    return list(value) if isinstance(value, Iterator) else value


class PathSource(Source[PathOptions]):
    Options = PathOptions

    def __init__(self, options: PathOptions, reading: Reading) -> None:
        super().__init__(options, reading)
        self._cancelled = threading.Event()

    def read(self) -> Json:
        with self._naming():
            found = self._find(self.reading)
            if found is None:
                raise Unreadable(self._why_missing())
            if isinstance(found, Folder) or self.options.pages:
                self._warn_of_unused_options()
            value = found.read(self._cancelled) if isinstance(found, Folder) else self._one_file(found)
        return self._named(value) if isinstance(value, Iterator) else value

    def _one_file(self, path: Path) -> Json:
        history = self.reading.history
        if history and not history.is_new(path):
            return []
        file = (path, self.options.path, self.options, self.reading.warn, self.reading.cached)
        value = Document(*file).rows() if self.options.pages else DataFile(*file).value(self.reading.declare)
        if history:
            history.add(path)
        return value

    def _warn_of_unused_options(self) -> None:
        given = self.options.model_fields_set - ({"format"} if self.options.format == "text" else set())
        if unused := [option for option in _FOR_ONE_FILE if option in given]:
            self.reading.warn(
                f"{self.options.path}: `{unused[0]}` is for one file, and is ignored: many files are read as text, "
                'as pages are. For their rows, add a step with `for_each` and `read: "{{ item.path }}"`.'
            )

    def _named(self, rows: Iterator[Json]) -> Iterator[Json]:
        with self._naming():
            yield from rows

    @contextlib.contextmanager
    def _naming(self) -> Iterator[None]:
        try:
            yield
        except Unreadable as error:
            raise ItemError(error.naming(self.options.path)) from error

    def cancel(self) -> None:
        self._cancelled.set()

    def files(self) -> list[tuple[str, Path]] | None:
        """Those that it would read, by name. None if there is nothing at the path."""
        found = self._find(dataclasses.replace(self.reading, warn=_ignore))
        if found is None:
            return None
        return list(found.files()) if isinstance(found, Folder) else [("", found)]

    def _find(self, reading: Reading) -> Folder | Path | None:
        name = self.options.path
        if not name.strip():
            raise ItemError('The path to read is empty. Name a file, or "." for the whole project.')
        path = reading.locate(name)
        # Unlike pathlib's, these tests do not raise for a name that is too long or a folder that is closed.
        if os.path.isfile(path):  # noqa: PTH113
            return path
        base, glob = split_glob(name, self._is_folder)
        if not self._is_folder(base):
            return None
        folder = Folder(reading.locate(base), base, self.options, reading, glob or ("**",))
        # With nothing to match, `report [1].csv` is a missing file rather than an empty glob.
        return folder if not glob or "*" in name or folder.has_files() else None

    def _is_folder(self, name: str) -> bool:
        return os.path.isdir(self.reading.locate(name))  # noqa: PTH112

    def _why_missing(self) -> str:
        import difflib

        path = self.reading.locate(self.options.path)
        with contextlib.suppress(OSError):
            if path.exists():
                return "it is a device or a pipe. Save its content to a file."
            names = {entry.name.lower(): entry.name for entry in path.parent.iterdir()}
            for near in difflib.get_close_matches(path.name.lower(), names, n=1, cutoff=0.75):
                return f'there is no such file. Did you mean "{names[near]}"?'
        return f"there is no such file or folder. A relative path starts at the project, {self.reading.project}."

    @classmethod
    def problems(cls, options: Written, project: Path) -> list[str]:
        name = str(options.get("path"))
        if name.lower().startswith(("http://", "https://")):
            return [f"{name} is a URL, and `read` takes a path. Download it in a `run` step, or use `git:`."]
        is_parquet = options.get("format") == "parquet" or name.lower().endswith(".parquet")
        return parquet_problems() if is_parquet else []

    @classmethod
    def columns(cls, options: Written, project: Path) -> list[str] | None:
        if holds_template(dict(options)):
            return None
        reading = Reading(project, lambda name: from_project(project, name), _ignore)
        with contextlib.suppress(ValidationError, ItemError):
            source = cls(PathOptions.model_validate(options), reading)
            match source._find(reading):
                case Folder() | Path() if source.options.pages:
                    return ["path", "page", "text"]
                case Folder():
                    return [*COLUMNS]
                case Path() as path:
                    return DataFile(path, source.options.path, source.options, _ignore).columns()
        return None
