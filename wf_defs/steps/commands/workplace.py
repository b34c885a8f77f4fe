"""What `run` steps and agents share: a guarded workspace, an environment, and promised files."""

import asyncio
import contextlib
import os
from collections.abc import AsyncIterator, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import quote
from weakref import WeakValueDictionary

from wf_defs.spec.config import Agent
from wf_defs.spec.steps import PromptStep, RunStep, Step
from wf_defs.spec.templates import render, render_text
from wf_defs.spec.templating.references import references, templates_in, templates_of
from wf_defs.steps.base import Attempt, Scope, StepContext
from wf_defs.steps.secret_scope import with_masked_secrets, with_secrets
from wf_resources.errors import AccessDenied, BadReply, CommandFailed, MissingProgram, WfError
from wf_resources.secrets import has_secret_name, is_plain_word
from wf_resources.sources.files.fingerprints import stamp_of_folder
from wf_resources.storage.state import FOLDER, state_folder
from wf_resources.values import Json, digest, text_or_json, well_formed
from wf_resources.workspace.authors import Authors
from wf_resources.workspace.checkouts import Checkouts, with_outer
from wf_resources.workspace.checkouts.history import History
from wf_resources.workspace.files import keep_file
from wf_resources.workspace.guard import Access, Claimant
from wf_resources.workspace.leaks import Finder
from wf_resources.workspace.paths import inside, real
from wf_resources.workspace.sandbox import landlock
from wf_resources.workspace.sandbox.environment import inherited
from wf_resources.workspace.sandbox.hosts import Host

_TURN_POLL_S = 0.05
_REFUSALS_NAMED = 5
_AFTER_AN_AGENT = (
    "It ran confined, with a short environment and a closed network, since an agent could write in its workspace. "
    "Give it `env`, `network` or an `agent`'s grants, or say `sandbox: false`."
)


@dataclass
class Visit:
    """One attempt in its workspace."""

    access: Access
    history: History | None = None
    """Set if it can change a checkout."""
    was_undone: bool = False
    """Whether the step's last attempt was."""

    async def start_over(self) -> None:
        if self.history:
            await asyncio.to_thread(self.history.undo, goes_on=True)


class Workplace:
    """Serves one step. `agent` names whose grants and variables it gets. `sandboxed=None`: once an agent was there."""

    def __init__(self, step: Step, context: StepContext, agent: str | None, *, sandboxed: bool | None) -> None:
        self._step = step
        self._context = context
        self._services = services = context.services
        self._sandboxed = sandboxed
        self.checkouts = Checkouts(services.project, context.run_id, services.secrets)
        # With no agent, the workspace that the pipeline's author wrote is the grant. One made from data is none.
        named = [step.workspace] if step.workspace in services.config.workspaces else []
        self._agent = services.config.agent(agent) if agent else Agent(provider="", shared=named)
        networks = [self._agent.network, step.network if isinstance(step, RunStep) else []]
        self._hosts = None if "open" in networks else tuple(Host.parse(each) for some in networks for each in some)
        self._only_reads = isinstance(step, PromptStep | RunStep) and step.access == "read"
        self._claimant = Claimant(
            context.run_id, context.pipeline, context.key, agent, services.secrets.mask_text, context.observer.warn
        )
        services.secrets.add_keys(os.environ)

    def prepare(self, scope: Scope) -> dict[str, Json]:
        """The part of the task that says where it is done."""
        return {
            "workspace": render_text(self._step.workspace, scope),
            "env": self._variables(with_masked_secrets(scope, self._services)),
            "files": {name: render_text(path, scope) for name, path in self._step.files.items()},
        }

    async def admit(self, task: Json, attempt: Attempt) -> Access:
        """Has the guard check this attempt. Raises AccessDenied."""
        access = await asyncio.to_thread(self._admit, task, replace(self._claimant, item=attempt.folder))
        if access.sandboxed:
            access = replace(access, handed=tuple(self._named_files(attempt.scope)), hosts=self._hosts)
        return access.for_reading() if self._only_reads else access

    @contextlib.asynccontextmanager
    async def visit(self, task: Json, attempt: Attempt) -> AsyncIterator[Visit]:
        """Around an attempt's work. If that goes well, the promised files are kept."""
        access, place = await self.admit(task, attempt), attempt.position.place
        attempt.may_undo &= not self._only_reads
        async with contextlib.AsyncExitStack() as stack:
            visit = Visit(stack.enter_context(self._explaining(access)))
            authors = None
            if place and task["workspace"] != "item":
                # While two items may write one path, nobody can tell whose the file is.
                locks = self._services.keep("promised files", WeakValueDictionary[Path, asyncio.Lock])
                for path in sorted({access.folder / path for path in task["files"].values()}):
                    await stack.enter_async_context(locks.setdefault(path, asyncio.Lock()))
                authors = Authors(state_folder(access.project, "runs", self._context.run_id) / "authors-1.log", place)
            if history := self.checkouts.of(access.folder, place):
                await stack.enter_async_context(self._on_record(history, visit, task, attempt))
            with authors.at_work() if authors else contextlib.nullcontext():
                before = await asyncio.to_thread(stamp_of_folder, access.folder) if attempt.may_undo else None
                try:
                    yield visit
                finally:
                    attempt.may_undo = bool(before) and before != stamp_of_folder(access.folder)
            await self._keep_files(task, access, attempt, authors)

    def environment(self, scope: Scope, *, short: bool) -> dict[str, str]:
        """`short`: only a few harmless variables, beside those that the step was given."""
        secrets = self._services.secrets
        given = {name: secrets.value(name) for name in self._agent.env}
        for name, value in given.items():
            if has_secret_name(name) and not is_plain_word(value):
                secrets.add(value, name)
        # git would otherwise take a workspace for a part of the project's own repository.
        ceiling = {"GIT_CEILING_DIRECTORIES": str(self._services.project / FOLDER)}
        return {
            **(inherited(secrets) | ceiling if short else secrets.environment),
            "WF_PROJECT": str(self._services.project),
            **given,
            **self._variables(with_secrets(scope, self._services)),
        }

    def open_to_agent(self, access: Access, given: Iterable[str]) -> None:
        """Raises AccessDenied if a secret lies in the agent's way that is in none of these texts. It blocks."""
        known, finder = "\0".join(given), self._services.keep(Finder, Finder)
        folders = dict.fromkeys([access.folder, *access.write])
        if found := finder.find(folders, access.private, self._services.secrets.withheld([known]), known):
            raise self._deny(
                well_formed(str(found[0])),
                f"that file holds a secret, {found[1]}, which the agent was not given. "
                "Clone with a `checkout` step, remove the file first, or name the variable in the agent's `env`",
            )
        self._services.guard.note_agent(self._context.run_id, access)

    @contextlib.contextmanager
    def _explaining(self, access: Access) -> Iterator[Access]:
        """Adds what the sandbox did to the attempt's error."""
        refusals: list[AccessDenied] = []

        def deny(target: str, reason: str) -> AccessDenied:
            refusals.append(refusal := access.deny(target, reason))
            return refusal

        try:
            yield replace(access, deny=deny)
        except WfError as error:
            notes = [str(each) for each in refusals[:_REFUSALS_NAMED] if each is not error]
            if access.sandboxed and self._sandboxed is None and isinstance(error, CommandFailed | MissingProgram):
                notes.append(_AFTER_AN_AGENT)
            error.args = ("\n".join([str(error), *notes]),)
            raise

    @contextlib.asynccontextmanager
    async def _on_record(self, history: History, visit: Visit, task: Json, attempt: Attempt) -> AsyncIterator[None]:
        """Keeps or undoes what the attempt does to a checkout. After a cancel or a kill, the next turn undoes it."""
        key, place, writes = self._context.key, attempt.position.place, not visit.access.is_read_only
        who = digest([key, place])
        follows = {digest([other, each]) for other in self._context.follows() for each in with_outer(place)}

        # Where the step's own items share the checkout, the last one's diff is the step's.
        if place and self._step.for_each is not None and task["workspace"] != "item":
            place = place.rpartition("/")[0]

        def finish(*, is_kept: bool) -> None:
            if writes and is_kept:
                history.end(who)
            elif writes:
                history.undo()
            self.checkouts.keep_diff(key, place, history.diff())

        async with turn_in(history, to_write=writes):
            if writes:
                is_retry, visit.history = attempt.rejected is not None, history
                visit.was_undone = await asyncio.to_thread(history.begin, who, follows, is_retry=is_retry)
            else:
                await asyncio.to_thread(history.undo)
            try:
                yield
            except WfError as error:
                await asyncio.to_thread(finish, is_kept=isinstance(error, BadReply))
                raise
            await asyncio.to_thread(finish, is_kept=True)

    async def _keep_files(self, task: Json, access: Access, attempt: Attempt, authors: Authors | None) -> None:
        """Copies the promised files to the artifact. Raises BadReply if one is not there to keep."""
        # Not by index: after rows have moved, another row's files would replace these.
        folder = self._context.files / (attempt.position.place or "")
        for name, path in task["files"].items():
            source = inside(access.folder, path)
            if source is None:
                raise BadReply(str(self._deny(path, "this promised file is a link that leads out of the workspace")))
            if any(source.is_relative_to(kept) for kept in access.private if kept.is_relative_to(access.folder)):
                raise self._deny(path, "it leads into .env or wf's own state")
            if authors and source.is_file() and authors.is_anothers(source):
                raise BadReply(f"The promised file {path} was not written: the one that is there is another item's.")
            target = folder / quote(name, safe="").replace(".", "%2E") / Path(path).name
            if await asyncio.to_thread(keep_file, source, path, target, self._services.secrets):
                self._context.observer.warn(
                    f'A secret was masked in the kept copy of the file "{name}". That can break a binary file.'
                )
            attempt.files[name] = str(target.relative_to(self._services.project))

    def _admit(self, task: Json, claimant: Claimant) -> Access:
        guard, workspace, grants = self._services.guard, task["workspace"], self._agent.shared
        access = guard.admit(claimant, workspace, grants, sandboxed=bool(self._sandboxed))
        if self._sandboxed is None and guard.was_open_to_agents(claimant.run_id, access):
            access = guard.admit(claimant, workspace, grants, sandboxed=True)
        for path in task.get("files", {}).values():
            if "\0" in path or ".." in Path(path).parts or access.folder not in (access.folder / path).parents:
                raise self._deny(path, "a promised file must lie inside the step's workspace, with no `..`")
        if access.sandboxed:
            self._check_kernel(workspace)
        return access

    def _named_files(self, scope: Scope) -> Iterator[Path]:
        """The kept copies that the step's templates name as `run.files.NAME`."""
        for template in templates_of(self._step):
            for reference in references(template):
                if reference[:2] == ("run", "files") and len(reference) > 2:
                    kept = scope["run"]["files"].get(reference[2])
                    yield from (real(Path(path)) for path in (kept if isinstance(kept, list) else [kept]) if path)

    def _check_kernel(self, workspace: str) -> None:
        version = landlock.version()
        if not version:
            raise self._deny(workspace, landlock.ABSENT)
        if version < landlock.GUARDS_TRUNCATION:
            self._context.observer.warn(
                "This kernel cannot keep a sandboxed command from emptying files elsewhere. Linux 6.2 and later can."
            )

    def _deny(self, target: str, reason: str) -> Exception:
        return self._services.guard.deny(self._claimant, target, reason)

    def _variables(self, scope: Scope) -> dict[str, str]:
        variables = {}
        for name, value in self._step.env.items():
            # One that extends the pipeline's variable of its name is in `env` already, and must not extend itself.
            extends = any(("env", name) in references(template) for template in templates_in(value))
            variables[name] = well_formed(text_or_json(scope["env"][name])) if extends else as_text(value, scope)
        return variables


@contextlib.asynccontextmanager
async def turn_in(history: History, *, to_write: bool) -> AsyncIterator[None]:
    """Steps take turns in a checkout, or to undo one's work would take another's too."""
    while not (turn := history.take_turn(to_write=to_write)):
        await asyncio.sleep(_TURN_POLL_S)
    with turn:
        yield


def as_text(value: Json, scope: Scope) -> str:
    """An argument or a variable: text as it is, and anything else as JSON."""
    return well_formed(text_or_json(render(value, scope)))
