"""The folder `.wf/`, which holds all of a project's state."""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from wf_resources.errors import StorageError

FOLDER = ".wf"


def state_folder(project: Path, *parts: str) -> Path:
    """Makes `.wf/`, private to its user and ignored by git, and returns it or a folder below it."""
    root = project / FOLDER
    folder = root.joinpath(*parts)
    try:
        root.mkdir(mode=0o700, exist_ok=True)
        if not (root / ".gitignore").exists():
            # Dagster's own commands may have made the folder, with the usual permissions.
            root.chmod(0o700)
            (root / ".gitignore").write_text("*\n")
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise StorageError(
            f"{folder} cannot be made: {error.strerror}. Free some space, or check its owner."
        ) from error
    return folder


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Writes a file so that a reader, also after a crash, finds the old content or all of the new."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".wf-") as folder:
        # A file in a folder of its own gets the user's usual permissions, which mkstemp's would not.
        draft = Path(folder, "draft")
        with draft.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        with contextlib.suppress(FileNotFoundError):
            draft.chmod(path.stat().st_mode)
        draft.replace(path)
