"""Finds the files that make up a program: its links, its interpreter, and the installation around it."""

import contextlib
import os
import shutil
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from wf_resources.workspace.paths import is_under, links_on_the_way, real
from wf_resources.workspace.sandbox.landlock import LIST, READ

Rule = tuple[Path, int]

_CODE_FOLDERS = ("bin", "lib", "lib64", "libexec", "include", "pyvenv.cfg")
_DATA_FOLDERS = ("share", "ssl", "conf")
_VERSION_MANAGER = ("shims", "bin", "libexec", "versions", "version", "plugins", "installs", "pyenv.d", "rbenv.d")
_MOST_INTERPRETERS = 4


class Programs:
    """`personal` folders, and those above them, are never taken for an installation, whatever lies in them."""

    def __init__(self, search_path: str, personal: Sequence[Path], untrusted: Sequence[Path]) -> None:
        self._folders = [Path(entry) for entry in search_path.split(os.pathsep) if entry.startswith("/")]
        self._personal = personal
        self._untrusted = untrusted

    def on_path(self, system: Sequence[Path]) -> Iterator[Rule]:
        """The tools on PATH. A shell that finds one which it may not run does not look for another."""
        for folder in dict.fromkeys(map(real, filter(self.is_trusted, self._folders))):
            if is_under(folder, system) or self._is_personal(folder):
                continue
            yield folder, READ
            yield from self._installation(folder)
            with contextlib.suppress(OSError), os.scandir(folder) as entries:
                for link in [Path(entry) for entry in entries if entry.is_symlink()]:
                    if self._is_program(link):
                        yield from self._file(link)

    def program(self, name: str, depth: int = 0) -> Iterator[Rule]:
        found = shutil.which(name, path=os.pathsep.join(map(str, self._folders))) if "\0" not in name else None
        if found and self._is_program(Path(found)) and depth < _MOST_INTERPRETERS:
            yield from self.script(Path(found))
            for interpreter in _interpreters(Path(found)):
                yield from self.program(interpreter, depth + 1)

    def script(self, path: Path) -> Iterator[Rule]:
        """A file, with the modules beside it."""
        if not self.is_trusted(path):
            return
        yield from self._file(path)
        path = real(path)
        if path.suffix in (".py", ".js", ".mjs", ".cjs", ".ts", ".rb", ".sh") and not self._is_personal(path.parent):
            yield path.parent, LIST
            yield from ((module, READ) for module in path.parent.glob(f"*{path.suffix}") if not module.is_symlink())

    def _file(self, path: Path) -> Iterator[Rule]:
        yield real(path), READ
        for folder in {real(path.parent), real(path).parent}:
            yield from self._installation(folder)

    def _installation(self, folder: Path) -> Iterator[Rule]:
        prefix = folder.parent
        parts: Iterable[str] = ()
        if "node_modules" in folder.parts:
            yield Path(*folder.parts[: folder.parts.index("node_modules") + 1]), READ
        elif folder.name == "bin" and os.access(prefix / "pyvenv.cfg", os.F_OK):
            parts = _CODE_FOLDERS
        elif self._is_personal(prefix):
            return
        elif folder.name == "shims":
            parts = _VERSION_MANAGER
        elif folder.name == "bin":
            # ~/.local/share holds the user's own data.
            parts = _CODE_FOLDERS if prefix.name == ".local" else _CODE_FOLDERS + _DATA_FOLDERS
        yield from ((real(prefix / part), READ) for part in parts)

    def _is_program(self, path: Path) -> bool:
        return os.access(path, os.X_OK) and path.is_file() and self.is_trusted(path)

    def is_trusted(self, path: Path) -> bool:
        places = [*links_on_the_way(path), real(path)] if path.is_absolute() else []
        return bool(places) and not any(is_under(place, self._untrusted) for place in places)

    def _is_personal(self, folder: Path) -> bool:
        return any(personal.is_relative_to(folder) for personal in self._personal)


def _interpreters(program: Path) -> list[str]:
    """What a `#!` line names: with `/usr/bin/env node`, both."""
    try:
        with program.open("rb") as file:
            line = file.readline(256)
    except OSError:
        return []
    words = os.fsdecode(line[2:]).split() if line.startswith(b"#!") else []
    return [word for word in words if not word.startswith("-") and "=" not in word][:2]
