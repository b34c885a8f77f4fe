"""Decides which folders a command gets, and records what it refuses."""

import contextlib
import functools
import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import quote

from wf_resources.errors import AccessDenied
from wf_resources.secrets import Secrets
from wf_resources.storage.state import FOLDER, state_folder
from wf_resources.values import digest, encode
from wf_resources.workspace.files import mask_text_files
from wf_resources.workspace.paths import from_project, is_under, links_on_the_way, real, writable_roots
from wf_resources.workspace.sandbox.hosts import Host

LOG_VERSION = 1
_FILES_NAMED = 5


@dataclass(frozen=True)
class Claimant:
    """The step that asks for access."""

    run_id: str
    pipeline: str
    step: str
    agent: str | None
    mask: Callable[[str], str]
    warn: Callable[[str], None]
    item: str | None = None
    """Names the folder of the item that the step works for."""


@dataclass(frozen=True)
class Access:
    """What one attempt may use. Every path is real: absolute, and free of links."""

    folder: Path
    read: tuple[Path, ...]
    write: tuple[Path, ...]
    sandboxed: bool
    project: Path
    private: tuple[Path, ...]
    """Closed, whatever is granted."""
    untrusted: tuple[Path, ...]
    """Where any agent may have written, so that a link or a script there earns no further access."""
    shared: tuple[Path, ...]
    """All shared workspaces. One that lies in a system folder still needs a grant."""
    deny: Callable[[str, str], AccessDenied]
    """Logs the refusal of a target, with its reason."""
    handed: tuple[Path, ...] = ()
    """Files that the step names: those that earlier steps promised, and its own folder if it may only read that."""
    hosts: tuple[Host, ...] | None = ()
    """What it may reach besides its provider. None: the network is open."""

    @property
    def is_read_only(self) -> bool:
        return not is_under(self.folder, self.write)

    @property
    def has_closed_network(self) -> bool:
        return self.sandboxed and self.hosts is not None

    def for_reading(self) -> "Access":
        """With no way to change its folder."""
        write = tuple(path for path in self.write if not _overlap(path, self.folder))
        is_own = is_under(self.folder, self.private)
        return replace(self, write=write, handed=(*self.handed, self.folder) if is_own else self.handed)


class Guard:
    """`workspaces` maps the name of each shared one to its path and to `read` or `write`."""

    def __init__(self, project: Path, workspaces: Mapping[str, tuple[str, str]]) -> None:
        self._project = project
        self._workspaces = workspaces

    def admit(self, claimant: Claimant, workspace: str, grants: Iterable[str], *, sandboxed: bool) -> Access:
        """Resolves and checks the workspace and the grants of one attempt. Raises AccessDenied."""
        granted = {name: self._shared(claimant, name, sandboxed) for name in grants}
        write = [path for name, path in granted.items() if self._is_writable(name)]
        if workspace in ("run", "agent") or (workspace == "item" and workspace not in self._workspaces):
            folder = self._own(claimant, workspace)
            write.append(folder)
        elif workspace not in granted:
            advice = "add it to the agent's `shared`" if workspace in self._workspaces else "wf.yaml has no such one"
            usable = ", ".join(["run", "agent", *granted])
            raise self.deny(claimant, workspace, f"it was not granted: {advice}. This step can use: {usable}")
        elif not (folder := granted[workspace]).is_dir():
            raise self.deny(claimant, workspace, f"{folder} is not a folder")
        return Access(
            folder=folder,
            read=tuple(granted.values()),
            write=tuple(write),
            sandboxed=sandboxed,
            project=real(self._project),
            private=self._private(),
            untrusted=(real(self._project / FOLDER), *self._writable_roots()),
            shared=tuple(real(self._written(name)) for name in self._workspaces),
            deny=functools.partial(self.deny, claimant),
        )

    def note_agent(self, run_id: str, access: Access) -> None:
        """Remembers, for all legs of the run, where an agent could write."""
        notes = state_folder(self._project, *_of_run(run_id, "agents"))
        for path in (os.path.relpath(each, access.project) for each in access.write):
            with contextlib.suppress(FileExistsError):
                (notes / digest(path)).symlink_to(path)

    def was_open_to_agents(self, run_id: str, access: Access) -> bool:
        """Whether an agent of this run could write in the folder, or in a part of it."""
        notes = self._project.joinpath(FOLDER, *_of_run(run_id, "agents"))
        written = (real(access.project / note.readlink()) for note in (notes.iterdir() if notes.is_dir() else ()))
        # A workspace that is the whole project is not an agent's for holding `.wf`.
        is_own = is_under(access.folder, access.private)
        return any(_overlap(path, access.folder) for path in written if is_under(path, access.private) == is_own)

    def deny(self, claimant: Claimant, target: str, reason: str) -> AccessDenied:
        """Logs a refusal, and returns the error that tells of it."""
        target, reason = claimant.mask(target)[:1000], claimant.mask(reason)
        entry = {
            "version": LOG_VERSION,
            "time": datetime.now(UTC).isoformat(timespec="seconds"),
            "event": "denied",
            "run_id": claimant.run_id,
            "pipeline": claimant.pipeline,
            "step": claimant.step,
            "agent": claimant.agent,
            "target": target,
            "reason": reason,
        }
        message = f"Access to {encode(target).decode()} is denied, because {reason}."
        claimant.warn(message)
        try:
            # One unbuffered append, so that lines of concurrent runs do not mix.
            with (state_folder(self._project) / "security.jsonl").open("ab", buffering=0) as log:
                log.write(encode(entry) + b"\n")
        except OSError as error:
            claimant.warn(f"{FOLDER}/security.jsonl cannot be written: {error.strerror}.")
        return AccessDenied(message)

    def clean_up(self, run_id: str, secrets: Secrets) -> list[str]:
        """Masks the secrets that commands left in the workspace of a run that is over. Returns a warning if any."""
        folders = [real(self._project / FOLDER).joinpath(*_of_run(run_id, name)) for name in ("workspace", "items")]
        if self._project.joinpath(FOLDER, *_of_run(run_id, "checkouts")).exists():
            from wf_resources.workspace.checkouts import Checkouts

            Checkouts(self._project, run_id, secrets).drop_those_with_secrets()
        names = sorted(str(path.relative_to(each)) for each in folders for path in mask_text_files(each, secrets))
        shown = ", ".join(names[:_FILES_NAMED]) + " and more" * (len(names) > _FILES_NAMED)
        return [secrets.mask_text(f"A secret was masked in the run's workspace, in {shown}.")] if names else []

    def _own(self, claimant: Claimant, workspace: str) -> Path:
        if workspace == "run":
            parts = _of_run(claimant.run_id)
        elif workspace == "item":
            if claimant.item is None:
                raise self.deny(claimant, workspace, "the step has no item")
            parts = [*_of_run(claimant.run_id, "items"), claimant.item]
        elif claimant.agent:
            parts = ["agents", quote(claimant.agent, safe="").replace(".", "%2E")]
        else:
            raise self.deny(claimant, workspace, "the step names no `agent`")
        folder = real(self._project / FOLDER).joinpath(*parts)
        if real(folder) != folder:
            raise self.deny(claimant, workspace, f"{folder} was replaced by a link. Remove the link")
        state_folder(self._project, *parts)
        return folder

    def _shared(self, claimant: Claimant, name: str, sandboxed: bool) -> Path:
        if name not in self._workspaces:
            raise self.deny(claimant, name, "wf.yaml has no workspace of that name")
        written = self._written(name)
        try:
            path = Path(os.path.realpath(written, strict=True))
        except (OSError, ValueError) as error:
            cause = error.strerror if isinstance(error, OSError) else error
            raise self.deny(
                claimant, name, f"{written} does not resolve ({cause}). Make the folder, or correct its `path`"
            ) from error
        for link in links_on_the_way(written):
            for root in self._writable_roots():
                if link.is_relative_to(root) and not path.is_relative_to(root):
                    raise self.deny(claimant, name, f"the link {link} leads out of a folder that agents can write")
        for private in self._private():
            if path.is_relative_to(private):
                raise self.deny(claimant, name, f"it leads into {private}, which no step is granted")
        guarded = (real(self._project), *self._private())
        if sandboxed and self._is_writable(name) and any(kept.is_relative_to(path) for kept in guarded):
            raise self.deny(
                claimant,
                name,
                f"writing to {path} would open wf.yaml, .env or {FOLDER} to the command. "
                "Grant a subfolder or a clone, or say `access: read`",
            )
        return path

    def _written(self, name: str) -> Path:
        return from_project(self._project, self._workspaces[name][0])

    def _is_writable(self, name: str) -> bool:
        return self._workspaces[name][1] == "write"

    def _writable_roots(self) -> list[Path]:
        return writable_roots(self._project, (path for path, access in self._workspaces.values() if access == "write"))

    def _private(self) -> tuple[Path, ...]:
        return real(self._project / FOLDER), real(self._project / ".env")


def _overlap(one: Path, other: Path) -> bool:
    return one.is_relative_to(other) or other.is_relative_to(one)


def _of_run(run_id: str, name: str = "workspace") -> list[str]:
    return ["runs", run_id, name]
