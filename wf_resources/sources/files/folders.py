"""Many files: those of a folder, a glob or a repository."""

import contextlib
import itertools
import os
import re
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path, PurePosixPath

from wcmatch import glob as wcglob

from wf_resources.sources.base import Reading
from wf_resources.sources.documents.document import Document, Picture
from wf_resources.sources.files.credentials import holds_private_key, is_credential, is_key_pattern
from wf_resources.sources.files.options import FileChoice, PathOptions
from wf_resources.sources.files.parsers import CORES
from wf_resources.sources.files.text import Binary
from wf_resources.sources.limits import Unreadable, check_size
from wf_resources.storage.state import FOLDER
from wf_resources.values import Json, well_formed

COLUMNS = ["path", "text"]
_FLAGS = wcglob.GLOBSTAR | wcglob.BRACE | wcglob.DOTGLOB | wcglob.IGNORECASE | wcglob.FORCEUNIX
_MOST_WARNINGS = 20
_Read = tuple[list[Json], list[str]]
"""A file's rows and warnings."""


def is_private(name: str) -> bool:
    """Whether a file or folder of this name holds secrets or a tool's state. Some file systems ignore case."""
    name = name.lower()
    return name in (".env", FOLDER, ".git") or name.startswith((".env.", f"{FOLDER}-"))


def split_glob(path: str, is_folder: Callable[[str], bool]) -> tuple[str, tuple[str, ...]]:
    """The folder before the first wildcard, and the parts from there on. A real folder's name is no wildcard."""
    parts = PurePosixPath(path).parts
    for index, part in enumerate(parts):
        if _is_pattern(part) and not is_folder(str(PurePosixPath(*parts[: index + 1]))):
            return str(PurePosixPath(*parts[:index])), parts[index:]
    return path, ()


def _matcher(patterns: Iterable[Sequence[str]]) -> Callable[[Sequence[str]], bool]:
    """Letter case does not count, so that `*.pdf` finds `A.PDF`."""
    # People type a space after each comma of {md, pdf}.
    spelt = [re.sub(r"\s*,\s*(?=[^{}]*\})", ",", "/".join(each)) for each in patterns]
    matcher = wcglob.compile(spelt, flags=_FLAGS)
    return lambda parts: spelt == ["**"] or bool(spelt and matcher.match("/".join(parts)))


def _is_pattern(part: str) -> bool:
    return wcglob.is_magic(part, flags=_FLAGS)


def _names_credentials(pattern: Sequence[str]) -> bool:
    """As `.ssh/*`, `*.pem` and a file's own name do, and `*.json` does not."""
    return any(map(is_key_pattern, pattern)) or any("." in last and not _is_pattern(last) for last in pattern[-1:])


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - _MOST_WARNINGS} more" if names[_MOST_WARNINGS:] else ""
    return ", ".join(names[:_MOST_WARNINGS]) + more


class Folder:
    """The files below `root`, which the user knows as `name`."""

    def __init__(
        self, root: Path, name: str, selection: FileChoice, reading: Reading, glob: Sequence[str] = ("**",)
    ) -> None:
        self._root = root
        self._name = PurePosixPath(name)
        self._selection = selection
        self._glob = glob
        self._warn, self._cached, self._history = reading.warn, reading.cached, reading.history
        self._failed = reading.failed
        self._dotenv = os.path.realpath(reading.project / ".env")
        self._is_included = _matcher(self._patterns(selection.include) if selection.include else [["**"]])
        self._is_excluded = _matcher(self._patterns(selection.exclude))
        self._is_in_glob = _matcher([glob])
        self._may_hold_matches = _matcher(glob[:end] for end in range(1, len(glob) + (glob[-1] == "**")))
        naming = [each for each in selection.include if _names_credentials(PurePosixPath(each).parts)]
        self._is_named = _matcher(self._patterns(naming) + [tuple(glob)] * _names_credentials(glob))
        self._left_out: list[str] = []
        self._closed: dict[str, Unreadable] = {}

    def _patterns(self, written: list[str]) -> list[tuple[str, ...]]:
        """As in .gitignore: a bare name counts at any depth, and a folder stands for all in it."""
        patterns = []
        for text in written:
            parts = PurePosixPath(text.strip("/")).parts
            patterns.append(parts if "/" in text.rstrip("/") else ("**", *parts))
            prefix = self._name.parts
            if prefix and parts[: len(prefix)] == prefix and parts != prefix:
                # Written from the project, as the paths in the output are.
                patterns.append(parts[len(prefix) :])
        return patterns + [(*parts, "**") for parts in patterns]

    def has_files(self) -> bool:
        return any(self._walk())

    def files(self) -> list[tuple[str, Path]]:
        """Each file's name and place, sorted by name."""
        found = sorted((self._shown(parts), self._root.joinpath(*parts)) for parts in self._walk())
        if self._history:
            found = [(name, path) for name, path in found if self._history.is_new(path)]
        limit = self._selection.max_files
        if limit and len(found) > limit:
            self._warn(f"{self._name}: only the first {limit} of {len(found)} files are read, as `max_files` says.")
        return found[:limit]

    def read(self, cancelled: threading.Event) -> Iterator[Json]:
        self._left_out.clear()
        files = self.files()
        if not files and not (self._history and self.has_files()):
            narrowed = " `include` and `exclude`" if self._selection.include or self._selection.exclude else ""
            self._warn(f"{self._name.joinpath(*self._glob)}: no file matches{narrowed}.")
        yield from itertools.starmap(self._failure, self._closed.items())
        binaries: dict[str, Binary] = {}
        notes: list[str] = []
        size = 0
        try:
            with contextlib.closing(self._in_parallel(files)) as results:
                for (name, path), result in zip(files, results, strict=True):
                    if cancelled.is_set():
                        raise Unreadable("the read was cancelled.")
                    try:
                        rows, warnings = result.result()
                    except Binary as error:
                        binaries[name] = error
                    except Unreadable as error:
                        yield self._failure(name, error)
                    else:
                        is_key = any(holds_private_key(row["text"]) for row in rows)
                        if is_key and not self._is_named(path.relative_to(self._root).parts):
                            self._left_out.append(name)
                            continue
                        notes += warnings
                        size += sum(len(row["text"]) for row in rows)
                        check_size(size)
                        yield from rows
                        if self._history:
                            self._history.add(path)
        finally:
            self._report(binaries, notes)

    def _failure(self, name: str, error: Unreadable) -> Json:
        self._failed(error.naming(name))
        return {"path": name, "_error": error.naming(name)}

    def _in_parallel(self, files: list[tuple[str, Path]]) -> Generator[Future[_Read], None, None]:
        """In the files' order, and only a little ahead of whoever takes them."""
        shared = self._selection.model_dump(include={"encoding", "pages"})
        # In a repository, which has no `format`, HTML is a program's source.
        is_raw = getattr(self._selection, "format", "text") == "text"
        options = PathOptions(path=str(self._name), format="text" if is_raw else None, **shared)

        def read(name: str, path: Path) -> _Read:
            warnings: list[str] = []
            return Document(path, name, options, warnings.append, self._cached).rows(), warnings

        # One more than the cores, so that no parser waits while a file is looked at.
        pool = ThreadPoolExecutor(CORES + 1, "wf-read")
        try:
            started = (pool.submit(read, name, path) for name, path in files)
            ahead = deque(itertools.islice(started, 8 * CORES))
            while ahead:
                yield ahead.popleft()
                ahead.extend(itertools.islice(started, 1))
        finally:
            pool.shutdown(cancel_futures=True)

    def _report(self, binaries: dict[str, Binary], notes: list[str]) -> None:
        if self._left_out:
            names = _listed(sorted(set(self._left_out)))
            self._warn(f"Left out as credentials: {names}. To read one, name it in `include`.")
        if binaries:
            has_images = any(isinstance(error, Picture) for error in binaries.values())
            advice = " For images, set `pages: true`." * has_images
            self._warn(f"Skipped as binary: {_listed(list(binaries))}.{advice}")
        for note in notes[:_MOST_WARNINGS]:
            self._warn(note)
        if notes[_MOST_WARNINGS:]:
            self._warn(f"{self._name}: there are {len(notes) - _MOST_WARNINGS} more warnings like these.")

    def _shown(self, parts: tuple[str, ...]) -> str:
        return well_formed(str(self._name.joinpath(*parts)))

    def _walk(self) -> Iterator[tuple[str, ...]]:
        pending: list[tuple[str, ...]] = [()]
        while pending:
            above = pending.pop()
            try:
                entries = list(os.scandir(self._root.joinpath(*above)))
            except OSError as error:
                self._closed[self._shown(above)] = Unreadable(f"its files cannot be listed: {error.strerror}.")
                continue
            for entry in entries:
                parts = (*above, entry.name)
                if is_private(entry.name) or self._is_excluded(parts):
                    continue
                if entry.is_dir(follow_symlinks=False):
                    if self._may_hold_matches(parts):
                        pending.append(parts)
                elif self._is_included(parts) and self._is_in_glob(parts) and self._is_own_file(entry, parts):
                    real = Path(os.path.realpath(entry)).relative_to(self._root).parts if entry.is_symlink() else ()
                    if any(map(is_credential, (*parts, *real))) and not self._is_named(parts):
                        self._left_out.append(self._shown(parts))
                    else:
                        yield parts

    def _is_own_file(self, entry: os.DirEntry[str], parts: tuple[str, ...]) -> bool:
        if entry.is_symlink():
            target = Path(os.path.realpath(entry))
            if not target.is_relative_to(self._root) or any(map(is_private, target.relative_to(self._root).parts)):
                self._warn(f"Skipped {self._shown(parts)}: it is a link that leads out of the folder.")
                return False
            return target.is_file() and str(target) != self._dotenv
        return entry.is_file() and entry.path != self._dotenv
