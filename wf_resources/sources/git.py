"""`read: {git: URL}`: the files of one commit."""

import shutil
import tempfile
from pathlib import Path

from wf_resources.errors import ItemError
from wf_resources.git import NO_GIT, Git, address, refusals, without_login
from wf_resources.sources.base import Reading, Source, Written, holds_template
from wf_resources.sources.files.folders import COLUMNS, Folder
from wf_resources.sources.files.options import FileChoice
from wf_resources.sources.limits import Unreadable, check_size
from wf_resources.values import Json, well_formed


class GitOptions(FileChoice):
    git: str
    ref: str = "HEAD"


class GitSource(Source[GitOptions]):
    Options = GitOptions
    secret_options = ("git",)

    def __init__(self, options: GitOptions, reading: Reading) -> None:
        super().__init__(options, reading)
        self._name = without_login(options.git)
        self._git = Git()

    @classmethod
    def problems(cls, options: Written, project: Path) -> list[str]:
        known = {name: str(value) for name, value in options.items() if not holds_template(value)}
        return [NO_GIT] * (not shutil.which("git")) + refusals(known.get("git", "."), known.get("ref", "HEAD"))

    @classmethod
    def columns(cls, options: Written, project: Path) -> list[str] | None:
        return [*COLUMNS]

    def read(self) -> Json:
        url = address(self.options.git, self.options.ref, self.reading.locate)
        with tempfile.TemporaryDirectory(prefix="wf-git-") as temporary:
            folder = Path(temporary).resolve()
            try:
                self._check_out(folder, self._git.fetch(folder, url, self.options.ref, self._name))
                return list(Folder(folder, "", self.options, self.reading).read(self._git.cancelled))
            except Unreadable as error:
                raise ItemError(error.naming(self._name)) from error

    def cancel(self) -> None:
        self._git.cancel()

    def _check_out(self, folder: Path, commit: str) -> None:
        entries = [line.split(maxsplit=4) for line in self._git(folder, "ls-tree", "-rlz", commit).split("\0") if line]
        check_size(sum(int(size) for _, kind, _, size, *_ in entries if kind == "blob"))
        if modules := [entry[-1] for entry in entries if entry[1] == "commit"]:
            self.reading.warn(well_formed(f"{self._name}: submodules are not read: {', '.join(modules)}."))
        self._git(folder, "checkout", "--quiet", "--detach", "--no-recurse-submodules", commit)
