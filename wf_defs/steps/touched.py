"""Notes which of the project's files an attempt works with. Its work stands only while they are as it found them."""

import contextlib
import functools
import os
import sys
from collections.abc import Iterator
from contextvars import ContextVar
from pathlib import Path
from typing import Any, Literal

Use = Literal["reads", "changes", "replaces"]

_DATABASES = (".db", ".sqlite", ".sqlite3", ".duckdb")
"""Others write to them all the time, so a resume keeps them as they were first read."""
_listener: ContextVar["Touched | None"] = ContextVar("listener", default=None)


class Touched:
    """The files of one attempt, by their paths within the project."""

    def __init__(self, project: Path) -> None:
        self._project = project
        self._stamps: dict[str, tuple[int, int] | None] = {}
        self._changed: set[str] = set()
        self.replaced: set[str] = set()
        """The files whose former content the attempt has thrown away."""

    def add(self, path: object, use: Use = "reads") -> None:
        """Call it before the file is used. What is no path in the project is passed over."""
        if not isinstance(path, str | os.PathLike):
            return
        name = os.path.normpath(self._project / os.fsdecode(path)).removeprefix(f"{self._project}/")
        if not (name.startswith(("/", ".env")) or name.endswith(_DATABASES)):
            self._stamps.setdefault(name, self._stamp(name))
            if use != "reads":
                self._changed.add(name)
            if use == "replaces":
                self.replaced.add(name)

    def __bool__(self) -> bool:
        return bool(self._stamps)

    def sorted_out(self) -> tuple[list[str], list[str]]:
        """The files that the attempt has only read, and those that it has changed."""
        changed = self._changed | {name for name, stamp in self._stamps.items() if stamp != self._stamp(name)}
        return [name for name, stamp in self._stamps.items() if stamp and name not in changed], sorted(changed)

    @contextlib.contextmanager
    def listening(self) -> Iterator[None]:
        """Adds each file that Python opens in this context, which a function's thread and coroutine inherit."""
        _listen()
        token = _listener.set(self)
        try:
            yield
        finally:
            _listener.reset(token)

    def _stamp(self, name: str) -> tuple[int, int] | None:
        with contextlib.suppress(OSError, ValueError):
            if (path := self._project / name).is_file():
                return (facts := path.stat()).st_size, facts.st_ctime_ns
        return None


@functools.cache
def _listen() -> None:
    sys.addaudithook(_hear)


def _hear(event: str, details: tuple[Any, ...]) -> None:
    if event not in ("open", "os.rename") or (touched := _listener.get()) is None:
        return
    path, flags = (details[0], details[2]) if event == "open" else (details[1], os.O_TRUNC)
    use: Use = "replaces" if flags & os.O_TRUNC else "changes" if flags & (os.O_WRONLY | os.O_RDWR) else "reads"
    if isinstance(path, str | os.PathLike):
        name = os.path.abspath(os.fsdecode(path))  # noqa: PTH100
        # Code counts by what a function uses of it, and a project may hold its virtual environment.
        if not (name.endswith(".py") or "/__pycache__/" in name or "/site-packages/" in name):
            touched.add(name, use)
