"""wf's own history of one checkout: what each attempt found, what people approved, and what was pushed."""

import contextlib
import fcntl
import json
from collections.abc import Callable, Iterator, Set
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import NotRequired, TypedDict

from wf_resources.errors import ItemError, StorageError
from wf_resources.git import Git, GitFailed
from wf_resources.secrets import Secrets
from wf_resources.storage.state import replacing
from wf_resources.values import digest, well_formed
from wf_resources.workspace.checkouts.ignored import keep_copy, put_back
from wf_resources.workspace.checkouts.trees import Trees, remove
from wf_resources.workspace.leaks import secret_in

VERSION = 1
HOLDS_SECRET = "holds-a-secret"
_FILES_NAMED = 5


class Origin(TypedDict):
    url: str
    """With no login."""
    has_login: bool
    pipeline: str
    step: str
    place: str | None
    follows: NotRequired[list[str]]
    """The keys of the steps that came before it."""


class _Start(TypedDict):
    """The workspace as an attempt found it."""

    tree: str
    others: list[str]


class _Gate(TypedDict):
    tree: str
    turns: int
    """How many had been taken when it was shown."""
    is_approved: bool


@dataclass
class _State:
    folder: str
    """From the history's own, so that a project can be moved."""
    origin: Origin
    base: str
    version: int = VERSION
    turns: list[str] = field(default_factory=list)
    """Who could change the workspace, once for each attempt."""
    unfinished: _Start | None = None
    undone: str | None = None
    """Whose attempt was the last, if that was undone."""
    found: dict[str, _Start] = field(default_factory=dict)
    left: dict[str, str] = field(default_factory=dict)
    """In the order in which the steps ended."""
    follows: dict[str, list[str]] = field(default_factory=dict)
    gates: dict[str, _Gate] = field(default_factory=dict)
    commits: dict[str, str] = field(default_factory=dict)
    pushed: dict[str, str] = field(default_factory=dict)


class History:
    """Its methods block, and any thread or process may call them. `who` names a step and its item."""

    def __init__(self, home: Path, secrets: Secrets) -> None:
        self.home, self._secrets, self._ignored = home, secrets, home / "ignored-1.tar"

    def exists(self) -> bool:
        return (self.home / "state.json").exists()

    @property
    def origin(self) -> Origin:
        return self._read().origin

    def start(self, git: Git, url: str, ref: str, folder: Path, way: str, origin: Origin) -> tuple[str, list[str]]:
        """Fills an empty workspace, or again one that it has filled. Gives the commit, and its submodules."""
        if self.exists():
            if any(self.origin.get(key) != origin.get(key) for key in ("pipeline", "step", "place")):
                raise ItemError(
                    f'The workspace holds the checkout of step "{self.origin["step"]}" already. '
                    "Put `checkout` under the `steps` of a `for_each`, where each item has a workspace of its own."
                )
        elif not (self.home / "filling").exists() and (names := sorted(each.name for each in folder.iterdir())):
            raise ItemError(
                f"`checkout` needs an empty workspace, and {folder} holds {_listed(names)}. Put it first there."
            )
        with _explained():
            remove(self.home / ".git")
            (self.home / "filling").touch()
            (self.home / "state.json").unlink(missing_ok=True)
            base = git.fetch(self.home, url, ref, origin["url"])
            modules = Trees(self.home, folder, base).fill()
            self._write(_State(way, origin, base))
        return base, modules

    def take_turn(self, *, to_write: bool) -> contextlib.ExitStack | None:
        """Holds the workspace until the result is closed, or wf dies. None: another attempt has it."""
        self.home.mkdir(parents=True, exist_ok=True)
        with contextlib.ExitStack() as stack, contextlib.suppress(BlockingIOError):
            lock = stack.enter_context((self.home / "turn.lock").open("a+b"))
            fcntl.flock(lock, (fcntl.LOCK_EX if to_write else fcntl.LOCK_SH) | fcntl.LOCK_NB)
            return stack.pop_all()
        return None

    def begin(self, who: str, follows: Set[str], *, is_retry: bool) -> bool:
        """In a turn to write, before the command starts. Says whether this step's last attempt was undone.

        A step that is done anew finds the files as it did the first time. Those that follow it are then done anew too.
        """
        with self._opened() as (state, trees):
            self._undo(state, trees)
            if not is_retry and who in state.left:
                later = list(state.left)[list(state.left).index(who) :]
                changers = (each for each in later[1:] if state.left[each] != state.found[each]["tree"])
                if any(who not in state.follows[each] for each in changers):
                    raise ItemError(
                        "It cannot be done anew alone, since a step or an item that does not wait for it has changed "
                        f"the checkout since. Resume with `--from {state.origin['step']}`."
                    )
                trees.restore(**state.found[who])
                state.left = {each: tree for each, tree in state.left.items() if each not in later}
            start = _Start(tree=self._snapshot(state, trees), others=trees.others())
            state.follows[who] = sorted(follows & state.left.keys())
            if not is_retry or who not in state.found:
                state.found[who] = start
            was_undone, state.undone = state.undone == who, None
            state.turns.append(who)
            keep_copy(self._folder(state), start["others"], self._ignored)
            state.unfinished = start
            return was_undone

    def end(self, who: str) -> None:
        """Keeps what the attempt did."""
        with self._opened() as (state, trees):
            state.left.pop(who, None)
            state.left[who], state.unfinished = self._snapshot(state, trees), None

    def undo(self, *, goes_on: bool = False) -> None:
        """In a turn: takes back what an attempt did that has not ended well, if there is one."""
        with self._opened() as (state, trees):
            start = state.unfinished
            self._undo(state, trees)
            state.unfinished = start if goes_on else None

    def diff(self) -> str:
        with self._opened() as (state, trees):
            return self._patch(trees, self._snapshot(state, trees))

    def show(self, gate: str, *, is_answered: bool) -> tuple[str, str]:
        """A name for what this approval is about, and its patch."""
        with self.take_turn(to_write=False) or contextlib.nullcontext() as turn, self._opened() as (state, trees):
            if turn:
                self._undo(state, trees)
            shown = state.gates.get(gate)
            if not (shown and is_answered and _has_only_later_work(state, shown)):
                shown = _Gate(tree=self._snapshot(state, trees), turns=len(state.turns), is_approved=False)
            shown["is_approved"] = False
            state.gates[gate] = shown
            return f"{state.base}:{shown['tree']}", self._patch(trees, shown["tree"], "--stat")

    def approve(self, gate: str) -> None:
        with self._opened() as (state, _):
            if gate in state.gates:
                state.gates[gate]["is_approved"] = True

    def push(self, git: Git, url: str, branch: str, message: str, warn: Callable[[str], None]) -> str:
        """In a turn. Gives the commit that the branch is at."""
        with self._opened() as (state, trees):
            self._undo(state, trees)
            tree = self._snapshot(state, trees)
            self._check_approval(state, trees, tree)
            self._check_for_secrets(trees.patch(tree, "--text", "--unified=0"), message)
            commit = parent = state.pushed.get(branch, state.base)
            if trees.differences(parent, tree):
                # After a crash the same commit is pushed again, which does no harm if it had arrived.
                if (key := digest([parent, tree, message])) not in state.commits:
                    state.commits[key] = self._commit(git, tree, parent, message)
                commit = state.commits[key]
            elif parent == state.base:
                warn("Nothing has changed since the checkout, so the branch gets no new commit.")
        try:
            git(
                self.home,
                "push",
                "--no-follow-tags",
                "--recurse-submodules=no",
                "--",
                url,
                f"{commit}:refs/heads/{branch}",
            )
        except GitFailed as error:
            if "[rejected]" in str(error):
                raise ItemError(
                    f'The branch "{branch}" of {state.origin["url"]} has commits that the checkout lacks, and wf '
                    "never pushes by force. Name another branch, or check this one out with `ref`."
                ) from None
            raise GitFailed(f"git cannot push to {state.origin['url']}: {error}.") from None
        with self._opened() as (state, _):
            state.pushed[branch] = commit
        return commit

    def _check_approval(self, state: _State, trees: Trees, tree: str) -> None:
        if not state.gates or any(each["is_approved"] and each["tree"] == tree for each in state.gates.values()):
            return
        last = list(state.gates.values())[-1]
        if not last["is_approved"]:
            raise ItemError("Nothing is pushed, because the approval of these changes was not given.")
        last["turns"] = len(state.turns)
        self._write(state)
        raise ItemError(
            f"Nothing is pushed, because {_listed(trees.differences(last['tree'], tree))} changed after the approval. "
            "Resume the run to be asked again, and put `approve` right before `push`."
        )

    def _check_for_secrets(self, patch: str, message: str) -> None:
        added = "\n".join(line[1:] for line in patch.split("\n") if line.startswith("+"))
        text = f"{message}\n{added}".encode(errors="replace")
        if name := next((name for form, name in self._secrets.withheld().items() if form in text), None):
            raise ItemError(f"Nothing is pushed, because the change holds the value of {name}, which is a secret.")

    def _commit(self, git: Git, tree: str, parent: str, message: str) -> str:
        identity = []
        for key, default in {"user.name": "wf", "user.email": "wf@localhost"}.items():
            identity += ["-c", f"{key}={git(self.home, 'config', f'--default={default}', key).strip()}"]
        return git(self.home, *identity, "commit-tree", "-p", parent, tree, stdin=f"{message.strip()}\n").strip()

    def _snapshot(self, state: _State, trees: Trees) -> str:
        tree, stored = trees.snapshot()
        forms = self._secrets.withheld()
        if forms and any(secret_in(self._folder(state) / name, forms) for name in stored):
            (self.home / HOLDS_SECRET).touch()
        return tree

    def _patch(self, trees: Trees, tree: str, *options: str) -> str:
        return self._secrets.mask_text(well_formed(trees.patch(tree, *options)))

    def _undo(self, state: _State, trees: Trees) -> None:
        if state.unfinished:
            trees.restore(**state.unfinished)
            put_back(self._folder(state), self._ignored)
            state.unfinished, state.undone = None, state.turns[-1]

    def _folder(self, state: _State) -> Path:
        return (self.home / state.folder).resolve()

    @contextlib.contextmanager
    def _opened(self) -> Iterator[tuple[_State, Trees]]:
        with _explained(), (self.home / "state.lock").open("ab") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            (self.home / ".git/index.lock").unlink(missing_ok=True)  # A kill can leave it.
            state = self._read()
            before = asdict(state)
            yield state, Trees(self.home, self._folder(state), state.base)
            if asdict(state) != before:
                self._write(state)
            if not state.unfinished:
                self._ignored.unlink(missing_ok=True)

    def _read(self) -> _State:
        stored = json.loads((self.home / "state.json").read_bytes())
        if stored["version"] > VERSION:
            raise StorageError(f"{self.home} was written by a newer wf. Upgrade wf to go on with this run.")
        return _State(**stored)

    def _write(self, state: _State) -> None:
        # Unlike `encode`, this keeps a file's name that is not UTF-8.
        with replacing(self.home / "state.json") as file:
            file.write(json.dumps(asdict(state)).encode())


def _has_only_later_work(state: _State, gate: _Gate) -> bool:
    """What the steps after an approval do is no reason to ask for it again."""
    earlier, later = state.turns[: gate["turns"]], state.turns[gate["turns"] :]
    return bool(later) and set(later).isdisjoint(earlier)


def _listed(names: list[str]) -> str:
    return well_formed(", ".join(names[:_FILES_NAMED])) + " and more" * (len(names) > _FILES_NAMED)


@contextlib.contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except (GitFailed, OSError) as error:
        raise ItemError(f"wf cannot keep its history of the checkout: {error}.") from error
