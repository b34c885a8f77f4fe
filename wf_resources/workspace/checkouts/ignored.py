"""A copy of a workspace's ignored files, which no tree holds, for as long as an attempt may have to be undone."""

import contextlib
import os
import tarfile
from collections.abc import Iterable
from itertools import chain, islice
from pathlib import Path

from wf_resources.storage.state import replacing
from wf_resources.workspace.checkouts.trees import remove

_MOST_FILES, _MOST_BYTES = 5000, 100 << 20
"""A larger file or folder is one such as node_modules, which would take too long to copy for each attempt."""


def keep_copy(folder: Path, names: Iterable[str], archive: Path) -> None:
    with replacing(archive) as file, tarfile.open(fileobj=file, mode="w") as copy:
        for name in names:
            if _can_be_copied(folder / name):
                copy.add(folder / name, name)


def put_back(folder: Path, archive: Path) -> None:
    """The folders around the copied ones must be no links."""
    with contextlib.suppress(FileNotFoundError), tarfile.open(archive) as copy:
        for name in copy.getnames():
            remove(folder / name)
        copy.extraction_filter = lambda member, _: member  # wf wrote it, and links and permissions are to stay.
        copy.extractall(folder, numeric_owner=True)


def _can_be_copied(path: Path) -> bool:
    walk = () if path.is_symlink() else os.walk(path)
    inner = (Path(parent, name) for parent, folders, files in walk for name in chain(folders, files))
    found = [path, *islice(inner, _MOST_FILES)]
    is_small = len(found) <= _MOST_FILES and sum(each.lstat().st_size for each in found) <= _MOST_BYTES
    return is_small and all(each.is_symlink() or os.access(each, os.R_OK) for each in found)
