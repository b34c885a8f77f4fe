"""A workspace's files as git trees. The repository lies elsewhere, so git heeds no setting made in there."""

import os
import shutil
from collections.abc import Collection, Iterable
from pathlib import Path

from wf_resources.git import Git
from wf_resources.workspace.paths import real

_BASE = "refs/wf/base"
_NO_SETTINGS = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", "XDG_CONFIG_HOME": os.devnull}
_PATIENCE_S = 600
"""A pipe in the place of a .gitignore would hold git for ever."""


class Trees:
    """`home` holds wf's repository, and `base` is the commit that was checked out. Raises GitFailed."""

    def __init__(self, home: Path, folder: Path, base: str) -> None:
        self._home, self._folder, self._base = home, folder, base
        self._plain = Git(_NO_SETTINGS, _PATIENCE_S)
        self._ours = Git({**_NO_SETTINGS, "GIT_DIR": str(home / ".git"), "GIT_WORK_TREE": str(folder)}, _PATIENCE_S)

    def fill(self) -> list[str]:
        """Writes the base's files, and gives the submodules, which stay empty."""
        self._git("update-ref", _BASE, self._base)
        self.restore(self._base, ())
        return [line.partition("\t")[2] for line in self._names("ls-files", "--stage") if line.startswith("160000")]

    def snapshot(self) -> tuple[str, list[str]]:
        """The tree of all files that .gitignore does not name, and those that were stored for it.

        `git add` would start git inside a nested repository, with that one's settings.
        """
        changed = self._names("diff-files", "--name-only", "--ignore-submodules=all")
        stored = [name for name in changed if self._is_file(name)]
        dropped = set(changed) - set(stored)
        if ignored := self._names("ls-files", "--cached", "--ignored", "--exclude-standard"):
            added = self._names("diff-index", "--cached", "--name-only", "--diff-filter=A", self._base)
            dropped |= set(ignored) & set(added)
        stored = [name for name in stored if name not in dropped]
        self._update(dropped, "--force-remove")
        stored += self._new_files()
        self._update(stored, "--add", "--replace")
        return self._git("write-tree").strip(), stored

    def others(self) -> list[str]:
        """What the last snapshot left out. A folder with nothing else in it is named as a whole."""
        return self._names("ls-files", "--others", "--directory")

    def restore(self, tree: str, others: Collection[str]) -> None:
        """Leaves the tree's files, these others, and a new repository at the base for commands to use."""
        remove(self._folder / ".git")
        # The others go first: through a link in a folder's place, git would take that folder's files for present.
        self._git("read-tree", "--reset", tree)
        for name in set(self.others()) - set(others):
            remove(self._folder / name)
        self._git("read-tree", "--reset", "-u", "--no-recurse-submodules", tree)
        git, folder = self._plain, self._folder
        git.start(folder, "sha1" if len(self._base) == 40 else "sha256", "work")
        git(folder, "fetch", "--quiet", "--depth=1", "--no-write-fetch-head", str(self._home), _BASE)
        git(folder, "reset", "--quiet", self._base)

    def patch(self, tree: str, *options: str) -> str:
        return self._git("-c", "core.quotePath=false", "diff-tree", "-p", "-M", *options, self._base, tree)

    def differences(self, one: str, other: str) -> list[str]:
        return self._names("diff-tree", "-r", "--name-only", one, other)

    def _new_files(self) -> list[str]:
        """git passes a nested repository by unless the index has an entry in it, so each gets one for a moment."""
        decoys: list[str] = []
        while True:
            found = self._names("ls-files", "--others", "--exclude-standard")
            nested = [f"{name}.wf-decoy" for name in found if name.endswith("/")]
            if set(nested) <= set(decoys):
                self._update(decoys, "--force-remove")
                return [name for name in found if self._is_file(name)]
            empty = self._git("hash-object", "-w", "--stdin").strip()
            self._update((f"100644 {empty}\t{name}" for name in nested), source="--index-info")
            decoys += nested

    def _is_file(self, name: str) -> bool:
        path = self._folder / name
        return real(path.parent) == path.parent and (path.is_symlink() or path.is_file())

    def _update(self, lines: Iterable[str], *options: str, source: str = "--stdin") -> None:
        if text := "".join(f"{line}\0" for line in lines):
            self._git("update-index", *options, "-z", source, stdin=text)

    def _names(self, command: str, *arguments: str) -> list[str]:
        return self._git(command, "-z", *arguments).split("\0")[:-1]

    def _git(self, *arguments: str, stdin: str = "") -> str:
        return self._ours(self._folder, *arguments, stdin=stdin)


def remove(path: Path) -> None:
    """Removes a file, a link or a folder, also one that a tool has made read-only."""
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
        return
    for parent, folders, _ in os.walk(path):
        for folder in (Path(parent, name) for name in (".", *folders)):
            if not folder.is_symlink():
                folder.chmod(0o700)
    shutil.rmtree(path)
