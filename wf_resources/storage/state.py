"""The folder `.wf/`, which holds all of a project's state."""

import contextlib
import fcntl
import os
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from wf_resources.errors import StorageError

FOLDER = ".wf"
_RESERVE, _RESERVE_BYTES = "reserve", 1 << 19


def state_folder(project: Path, *parts: str) -> Path:
    """Makes `.wf/`, private to its user and ignored by git, and returns it or a folder below it."""
    root = project / FOLDER
    folder = root.joinpath(*parts)
    try:
        root.mkdir(mode=0o700, exist_ok=True)
        if not ((ignore := root / ".gitignore").exists() and ignore.stat().st_size):
            # Dagster's own commands may have made the folder, with the usual permissions.
            root.chmod(0o700)
            ignore.write_text("*\n")
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise StorageError(
            f"{folder} cannot be made: {error.strerror}. Free some space, or check its owner."
        ) from error
    return folder


def keep_reserve(project: Path) -> None:
    """Even to be read, a database needs a little room. This file holds that room for `wf clean` on a full disk."""
    if not (path := state_folder(project) / _RESERVE).exists() or path.stat().st_size < _RESERVE_BYTES:
        with contextlib.suppress(OSError):
            path.write_bytes(os.urandom(_RESERVE_BYTES))


def give_up_reserve(project: Path) -> None:
    with contextlib.suppress(OSError):
        (project / FOLDER / _RESERVE).unlink()


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Writes a file so that a reader, also after a crash, finds the old content or all of the new."""
    path.parent.mkdir(parents=True, exist_ok=True)
    # The name is always the same, so the next write clears away a draft that a crash left.
    draft = path.with_name(f".wf-{zlib.crc32(os.fsencode(path.name)):08x}.tmp")
    with _new_and_locked(draft) as file:
        try:
            yield file
            file.flush()
            os.fsync(file.fileno())
            with contextlib.suppress(FileNotFoundError):
                os.fchmod(file.fileno(), path.stat().st_mode)
            draft.replace(path)
        except BaseException:
            draft.unlink(missing_ok=True)
            raise


def _new_and_locked(draft: Path) -> BinaryIO:
    """Waits for a live writer of the same draft, and removes a dead one's."""
    while True:
        try:
            file, is_new = draft.open("xb"), True
        except FileExistsError:
            try:
                file, is_new = os.fdopen(os.open(draft, os.O_WRONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "wb"), False
            except FileNotFoundError:
                continue
        with contextlib.ExitStack() as stack, contextlib.suppress(FileNotFoundError):
            stack.enter_context(file)
            fcntl.flock(file, fcntl.LOCK_EX)
            if os.path.samestat(os.fstat(file.fileno()), draft.lstat()):
                if is_new:
                    stack.pop_all()
                    return file
                draft.unlink()
