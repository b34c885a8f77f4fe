"""Notes which of the project's files an attempt works with. Its work stands only while they are as it found them."""

import contextlib
import functools
import os
import sys
from collections.abc import Iterator
from contextvars import ContextVar
from pathlib import Path
from typing import Any, Literal

Use = Literal["names", "reads", "lists", "changes", "replaces"]
"""What is only named may be any word, so it counts only if it is a file. A missing file that is read counts too."""

_DATABASES = (".db", ".sqlite", ".sqlite3", ".duckdb")
"""Others write to them all the time, so a resume keeps them as they were first read."""
_listener: ContextVar["Touched | None"] = ContextVar("listener", default=None)


class Touched:
    """The files of one attempt, by their paths within the project."""

    def __init__(self, project: Path) -> None:
        self._project = project
        self._stamps: dict[str, tuple[int, int] | None] = {}
        self._missed: set[str] = set()
        self._changed: set[str] = set()
        self.replaced: set[str] = set()
        """The files whose former content the attempt has thrown away."""

    def add(self, path: object, use: Use = "names") -> None:
        """Call it before the file is used. What is no path inside the project is passed over."""
        if not isinstance(path, str | os.PathLike):
            return
        name = os.path.normpath(self._project / os.fsdecode(path)).removeprefix(f"{self._project}/")
        if not (name.startswith(("/", ".env")) or name.endswith(_DATABASES)):
            name += "/" * (use == "lists")
            if name not in self._stamps:
                self._stamps[name] = self._stamp(name)
            if use == "reads" and not os.path.lexists(self._project / name):
                self._missed.add(name)
            if use in ("changes", "replaces"):
                self._changed.add(name)
            if use == "replaces":
                self.replaced.add(name)

    def __bool__(self) -> bool:
        return bool(self._stamps)

    def sorted_out(self) -> tuple[list[str], list[str]]:
        """The files that the attempt has only read, and those that it has changed."""
        changed = self._changed | {name for name, stamp in self._stamps.items() if stamp != self._stamp(name)}
        counted = (name for name, stamp in self._stamps.items() if stamp or name in self._missed)
        return [name for name in counted if name not in changed], sorted(changed)

    @contextlib.contextmanager
    def listening(self) -> Iterator[None]:
        """Adds what Python opens or lists in this context, which a function's thread and coroutine inherit."""
        _listen()
        token = _listener.set(self)
        try:
            yield
        finally:
            _listener.reset(token)

    def _stamp(self, name: str) -> tuple[int, int] | None:
        with contextlib.suppress(OSError, ValueError):
            path = self._project / name
            if path.is_dir() if name.endswith("/") else path.is_file():
                return (facts := path.stat()).st_size, facts.st_ctime_ns
        return None


@functools.cache
def _listen() -> None:
    sys.addaudithook(_hear)


def _hear(event: str, details: tuple[Any, ...]) -> None:
    if event not in ("open", "os.rename", "os.listdir", "os.scandir") or (touched := _listener.get()) is None:
        return
    use: Use = "lists"
    path = details[0]
    if event in ("open", "os.rename"):
        path, flags = (path, details[2]) if event == "open" else (details[1], os.O_TRUNC)
        use = "replaces" if flags & os.O_TRUNC else "changes" if flags & (os.O_WRONLY | os.O_RDWR) else "reads"
    elif "importlib" in sys._getframe(1).f_code.co_filename:
        return
    if isinstance(path, str | os.PathLike):
        name = os.path.abspath(os.fsdecode(path))  # noqa: PTH100
        # Code counts by what a function uses of it, and a project may hold its virtual environment.
        if not (name.endswith(".py") or "/__pycache__/" in name or "/site-packages/" in f"{name}/"):
            touched.add(name, use)
