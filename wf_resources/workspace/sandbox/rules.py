"""Turns what the guard granted into the rules and the private folders of one confined command."""

import asyncio
import contextlib
import functools
import os
import subprocess
import tempfile
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from wf_resources.errors import AccessDenied, StorageError
from wf_resources.workspace.guard import Access
from wf_resources.workspace.paths import is_under, real
from wf_resources.workspace.sandbox.environment import CERTIFICATES
from wf_resources.workspace.sandbox.hosts import Host
from wf_resources.workspace.sandbox.landlock import LIST, READ, WRITE
from wf_resources.workspace.sandbox.programs import Programs, Rule
from wf_resources.workspace.sandbox.proxy import Proxy

_SYSTEM = (
    *("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc", "/opt", "/snap", "/nix/store"),
    *("/etc/resolv.conf", "/home/linuxbrew/.linuxbrew", "/var/lib/ca-certificates"),
    *("/sys/devices/system/cpu", "/sys/fs/cgroup", "/sys/kernel/mm"),
    # Not all of /proc: it shows the arguments of every process.
    *("/proc/cpuinfo", "/proc/meminfo", "/proc/stat", "/proc/loadavg", "/proc/uptime", "/proc/version", "/proc/sys/vm"),
)
_ROOTS_OWN = ("/etc/shadow", "/etc/shadow-", "/etc/gshadow", "/etc/gshadow-", "/etc/ssh", "/etc/ssl/private")
_DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom")
_VERSION_FILES = (".python-version", ".tool-versions")
_HOME_FOLDERS = {
    "XDG_CONFIG_HOME": ".config",
    "XDG_CACHE_HOME": ".cache",
    "XDG_DATA_HOME": ".local/share",
    "XDG_STATE_HOME": ".local/state",
}


@dataclass(frozen=True)
class Needs:
    """What a program needs besides its grants."""

    program: str
    scripts: Sequence[Path] = ()
    read: Sequence[Path] = ()
    servers: Sequence[Host] = ()


@dataclass(frozen=True)
class Sandbox:
    scratch: Path
    """Holds the command's own home and temporary folders."""
    rules: list[tuple[str, int]]
    deny: Callable[[str, str], AccessDenied]
    is_read_only: bool
    """Whether the command may not change its own folder."""
    proxy: Proxy | None = None
    """None if the network is open."""
    if_orphaned: list[str] = field(default_factory=list)
    """A command to run, before the scratch folder is removed, if wf is killed."""

    @property
    def home(self) -> Path:
        return self.scratch / "home"

    @property
    def temporary(self) -> Path:
        """Beside the home folder: codex does without its helper programs if that lies in the temporary one."""
        return self.scratch / "tmp"

    @property
    def environment(self) -> dict[str, str]:
        # Most tools fail on a home folder that they cannot read, and do well with an empty one.
        folders = {name: self.home / folder for name, folder in _HOME_FOLDERS.items()}
        folders |= dict.fromkeys(("TMPDIR", "TMP", "TEMP", "XDG_RUNTIME_DIR"), self.temporary)
        places = {name: str(folder) for name, folder in {**folders, "HOME": self.home}.items()}
        return places | self.proxy.environment if self.proxy else places


@contextlib.asynccontextmanager
async def sandbox_for(access: Access, needs: Needs, environment: Mapping[str, str]) -> AsyncIterator[Sandbox | None]:
    """None, if the step is not to be confined."""
    if not access.sandboxed:
        yield None
        return
    try:
        scratch = tempfile.TemporaryDirectory(prefix="wf-", ignore_cleanup_errors=True)
    except OSError as error:
        raise StorageError(f"No temporary folder can be made: {error.strerror}. Check TMPDIR.") from error
    try:
        sandbox = await asyncio.to_thread(_build, access, needs, environment, real(Path(scratch.name)))
        if access.hosts is not None:
            proxy = Proxy([*access.hosts, *needs.servers], {**os.environ, **environment}, access.deny)
            sandbox = replace(sandbox, proxy=proxy)
        yield sandbox
    finally:
        await asyncio.to_thread(scratch.cleanup)


def _build(access: Access, needs: Needs, environment: Mapping[str, str], scratch: Path) -> Sandbox:
    personal = [access.project, real(Path.home()), scratch.parent]
    system = [real(Path(path)) for path in _SYSTEM]
    closed = [*access.private, *personal, *map(Path, _ROOTS_OWN if os.geteuid() == 0 else ())]
    closed += [path for path in access.shared if path not in system]
    programs = Programs(environment.get("PATH", os.defpath), personal, access.untrusted)
    implied: list[Rule] = [
        *((path, READ) for path in system),
        *((real(Path(os.environ[name])), READ) for name in CERTIFICATES if os.environ.get(name)),
        *((access.project / name, READ) for name in _VERSION_FILES),
        *programs.on_path([path for path in system if not is_under(path, personal) and not _holds(path, personal)]),
        *programs.program(needs.program),
        *(rule for script in needs.scripts for rule in programs.script(script)),
    ]
    granted = [*access.read, *(real(path) for path in needs.read if programs.is_trusted(path))]
    rules = [
        *((part, rights) for path, rights in set(implied) for part in _without(path, closed, access.private)),
        *((part, READ) for path in granted for part in _without(path, access.private, access.private)),
        *((path, LIST) for path in access.read),
        *((path, READ) for path in access.handed),
        *((path, WRITE) for path in (*access.write, scratch, *map(Path, _DEVICES))),
    ]
    sandbox = Sandbox(scratch, [(str(path), rights) for path, rights in rules], access.deny, access.is_read_only)
    sandbox.home.mkdir()
    sandbox.temporary.mkdir(mode=0o700)
    (sandbox.home / ".gitconfig").write_bytes(git_identity())
    return sandbox


def _holds(folder: Path, paths: Iterable[Path]) -> bool:
    return any(path.is_relative_to(folder) for path in paths)


def _without(path: Path, closed: Sequence[Path], private: Sequence[Path]) -> Iterator[Path]:
    """Covers `path` but for what is closed below it. Landlock can only allow, so a hole is made by naming the rest."""
    if path in closed or is_under(path, private):
        return
    below = [hole for hole in closed if hole.is_relative_to(path)]
    if not below:
        yield path
        return
    with contextlib.suppress(OSError), os.scandir(path) as entries:
        for entry in entries:
            if not entry.is_symlink():
                yield from _without(Path(entry), below, ())


@functools.cache
def git_identity() -> bytes:
    """The user's name and address, so that a command can commit. The rest of git's settings may hold tokens."""
    lines = [b"[user]"]
    with contextlib.suppress(OSError):
        query = ["git", "config", "--global", "--includes", "--get-regexp", r"^user\.(name|email)$"]
        for line in subprocess.run(query, capture_output=True, stdin=subprocess.DEVNULL, cwd="/").stdout.splitlines():
            key, _, value = line.removeprefix(b"user.").partition(b" ")
            lines.append(b'%s = "%s"' % (key, value.replace(b"\\", b"\\\\").replace(b'"', b'\\"')))
    return b"\n".join([*lines, b""])
