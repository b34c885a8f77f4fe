"""The files that a `files` trigger watches, and whether one is still being written."""

import contextlib
import os
import re
import signal
import sys
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from wf_resources.sources.base import Reading, Warn
from wf_resources.sources.files.folders import Folder, split_glob
from wf_resources.sources.files.options import FileChoice
from wf_resources.workspace.paths import from_project

_PASSED_OVER = re.compile(
    r"""(^|/)(\.|~\$|\#[^/]*\#$|__MACOSX/|thumbs\.db$|desktop\.ini$)
    | (~|\.(part|partial|filepart|tmp|temp|crdownload|swp))$""",
    re.IGNORECASE | re.VERBOSE,
)


class Arrival(NamedTuple):
    """One version of a file. They sort oldest first."""

    modified_ns: int
    name: str
    size: int
    path: Path


def arrivals(root: Path, pattern: str, warn: Warn) -> Iterator[Arrival]:
    """What `read` would find for the pattern, less hidden and temporary files that it does not ask for by name."""

    def locate(name: str) -> Path:
        return Path(os.path.realpath(from_project(root, name)))

    base, glob = split_glob(pattern, lambda name: locate(name).is_dir())
    if locate(pattern).is_file():
        found = [(pattern, locate(pattern))]
    elif locate(base).is_dir():
        found = Folder(locate(base), base, FileChoice(), Reading(root, locate, warn), glob or ("**",)).files()
        if not _PASSED_OVER.search("/".join(glob)):
            prefix = f"{PurePosixPath(base)}/"
            found = [(name, path) for name, path in found if not _PASSED_OVER.search(name.removeprefix(prefix))]
    else:
        found = []
    for name, path in found:
        with contextlib.suppress(OSError):
            facts = path.stat()
            yield Arrival(facts.st_mtime_ns, name, facts.st_size, path)


def is_being_written(arrival: Arrival) -> bool:
    """Tells a writer that has paused from one that is done, where there is a sign."""
    # Firefox keeps a download's name with an empty file.
    is_placeholder = arrival.size == 0 and os.path.exists(f"{arrival.path}.part")  # noqa: PTH110
    return is_placeholder or _is_open_for_writing(arrival.path)


def _is_open_for_writing(path: Path) -> bool:
    """Linux refuses a read lease on such a file. Any other refusal, as for another user's file, tells nothing."""
    if sys.platform != "linux":
        return False
    import fcntl

    try:
        with path.open("rb") as file:
            # A writer that comes during the lease raises a signal here, and the default one would end the process.
            fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)
            fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
    except OSError as error:
        return isinstance(error, BlockingIOError) and not _is_on_network_share(path)
    return False


def _is_on_network_share(path: Path) -> bool:
    """NFS and SMB refuse the lease in the same way whenever the server has granted none."""
    import psutil

    mounts = [mount for mount in psutil.disk_partitions(all=True) if path.is_relative_to(mount.mountpoint)]
    nearest = max(reversed(mounts), key=lambda mount: len(mount.mountpoint), default=None)
    return nearest is not None and nearest.fstype.startswith(("nfs", "cifs", "smb"))
