"""Ways to tell whether a file has changed."""

import contextlib
import hashlib
import os
from pathlib import Path


def stamp_of(path: Path) -> str:
    """Quick. It changes with the content, and also when the file is only touched or copied."""
    facts = path.stat()
    return f"{facts.st_size} {facts.st_mtime_ns} {facts.st_ctime_ns}"


def content_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


def stamp_of_folder(folder: Path) -> str:
    """Changes when a file in it is made, removed or written. git rewrites its own files when it only looks."""
    hashed = hashlib.sha256()
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if name != ".git")
        for path in (Path(parent, name) for name in sorted(names)):
            with contextlib.suppress(OSError):
                hashed.update(os.fsencode(f"{path} {stamp_of(path)}"))
    return hashed.hexdigest()
