"""Finds the secrets that lie in a workspace."""

import contextlib
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from wf_resources.workspace.paths import real

_BLOCK = 1 << 20
_GIT_LOGIN = re.compile(rb"https?://[^/\s:@]*:([^/\s@]{8,})@|(?i:extraheader\s*=\s*\"?authorization:) *\w* *([^\s\"]+)")


class Finder:
    """Serves a run, and reads a file that held nothing only if it has changed."""

    def __init__(self) -> None:
        self._clean: dict[frozenset[bytes], set[tuple[int, ...]]] = {}

    def find(
        self, folders: Iterable[Path], closed: Sequence[Path], forms: Mapping[bytes, str], given: str
    ) -> tuple[Path, str] | None:
        """A file with one of these forms, or with a login to git that is not in `given`, and the secret's name."""
        clean = self._clean.setdefault(frozenset(forms), set())
        for folder in folders:
            for parent, inner, names in os.walk(folder):
                if any(str(each.parent) == parent for each in closed):
                    inner[:], names = (
                        [name for name in each if Path(parent, name) not in closed] for each in (inner, names)
                    )
                if parent.endswith("/.git") and "config" in names:
                    config = Path(parent, "config")
                    if name := secret_in(config, forms) or _login_in(config, given):
                        return config, name
                for path in (Path(parent, name) for name in (names if forms else ())):
                    with contextlib.suppress(OSError):
                        status = path.lstat()
                        if (version := (status.st_dev, status.st_ino, status.st_ctime_ns, status.st_size)) not in clean:
                            if name := secret_in(path, forms):
                                return path, name
                            clean.add(version)
        return None


def secret_in(path: Path, forms: Mapping[bytes, str]) -> str | None:
    """The name of a secret that this file holds. A link holds none."""
    overlap, text = max(map(len, forms), default=0), b""
    with contextlib.suppress(OSError):
        if forms and not path.is_symlink() and path.is_file():
            with path.open("rb") as file:
                while block := file.read(_BLOCK):
                    text = text[-overlap:] + block
                    if name := next((name for form, name in forms.items() if form in text), None):
                        return name
    return None


def _login_in(config: Path, given: str) -> str | None:
    with contextlib.suppress(OSError):
        if real(config) == config and config.is_file():
            with config.open("rb") as file:
                logins = (os.fsdecode(b"".join(parts)) for parts in _GIT_LOGIN.findall(file.read(_BLOCK)))
                return "a repository's password" if any(each not in given for each in logins) else None
    return None
