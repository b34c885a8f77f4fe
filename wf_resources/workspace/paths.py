"""Paths that a command may have tampered with."""

import os
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

_MOST_LINKS = 40
_PASS_THROUGH = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY | os.O_NOFOLLOW


class NotPlainFile(OSError):
    """A folder, a pipe, a device, or a file with a second name that may lie anywhere."""


def real(path: Path) -> Path:
    """Follows links and `..` as far as they lead. Unlike `Path.resolve`, a loop or a NUL is no error."""
    return path if "\0" in str(path) else Path(os.path.realpath(path))


def from_project(project: Path, name: str) -> Path:
    """A path as a user wrote it."""
    return project / os.path.expanduser(name)  # noqa: PTH111 (Path's raises for an unknown user)


def writable_roots(project: Path, names: Iterable[str]) -> list[Path]:
    """Of these folders, those that a confined command can be given to write: not the project, nor one above it."""
    roots = [real(from_project(project, name)) for name in names]
    return [root for root in roots if not real(project).is_relative_to(root)]


def is_under(path: Path, roots: Iterable[Path]) -> bool:
    return any(path.is_relative_to(root) for root in roots)


def inside(root: Path, path: str) -> Path | None:
    """Where the path really leads from the real folder `root`, or None if that is not below it."""
    target = real(root / path)
    # At a loop of links `real` stops following them, so only a result that stays put is final.
    return target if "\0" not in path and root in target.parents and real(target) == target else None


def links_on_the_way(path: Path) -> Iterator[Path]:
    """The real place of each link that is followed to reach the absolute path."""
    reached, pending = Path("/"), list(reversed(path.parts))
    followed = 0
    while pending and followed < _MOST_LINKS:
        part = pending.pop()
        step = reached.parent if part == ".." else reached / part
        if os.path.islink(step):  # noqa: PTH114 (Path's raises in a closed folder)
            yield step
            followed += 1
            pending.extend(reversed(step.readlink().parts))
        else:
            reached = step


def open_plain(path: Path) -> BinaryIO:
    """Opens a regular file by its real path. It follows no link, also none that is put in while it works."""
    folder = os.open("/", _PASS_THROUGH)
    try:
        for part in path.parts[1:-1]:
            parent, folder = folder, os.open(part, _PASS_THROUGH, dir_fd=folder)
            os.close(parent)
        # Without O_NONBLOCK, opening a pipe waits for a writer.
        descriptor = os.open(path.name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
    finally:
        os.close(folder)
    status = os.fstat(descriptor)
    if stat.S_ISREG(status.st_mode) and status.st_nlink == 1:
        return os.fdopen(descriptor, "rb")
    os.close(descriptor)
    raise NotPlainFile(0, "it is a hard link" if stat.S_ISREG(status.st_mode) else "it is not a regular file")
