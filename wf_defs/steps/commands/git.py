"""The `checkout` and `push` steps."""

import asyncio
import contextlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from wf_defs.spec.project import load_project
from wf_defs.spec.steps import CheckoutStep, PushStep, all_steps
from wf_defs.spec.templates import render_text
from wf_defs.steps.base import Attempt, Scope, StepContext, StepRunner
from wf_defs.steps.commands.workplace import Workplace, turn_in
from wf_defs.steps.data.options import masked, revealed
from wf_defs.steps.data.paths import locate
from wf_resources.errors import ItemError, TemplateError
from wf_resources.git import Git, address, is_remote, refusals, without_login
from wf_resources.values import Json, well_formed
from wf_resources.workspace.checkouts.history import Origin
from wf_resources.workspace.paths import is_under, real

T = TypeVar("T")


class CheckoutRunner(StepRunner[CheckoutStep]):
    """Fills a workspace from a repository, and starts its history."""

    def __init__(self, step: CheckoutStep, context: StepContext) -> None:
        super().__init__(step, context)
        self._workplace = Workplace(step, context, None, sandboxed=False)

    def prepare(self, scope: Scope) -> Json:
        written = self.step.checkout.model_dump()
        return {**masked(written, ["git"], scope, self.services), "workspace": render_text(self.step.workspace, scope)}

    async def run(self, task: Json, attempt: Attempt) -> Json:
        written, ref = str(revealed(self.step.checkout.git, attempt.scope, self.services) or ""), str(task["ref"])
        url = address(written, ref, lambda name: locate(self.context, name))
        access, place = await self._workplace.admit(task, attempt), attempt.position.place
        checkouts, name = self._workplace.checkouts, _public(url, self.context)
        history = checkouts.history(access.folder, place if task["workspace"] == "item" else None)
        origin = Origin(url=name, has_login=name != url, pipeline=self.context.pipeline, step=self.step.id, place=place)
        origin["follows"] = list(self.context.follows())
        way = os.path.relpath(access.folder, history.home)
        async with turn_in(history, to_write=True):
            commit, modules = await _with_git(lambda git: history.start(git, url, ref, access.folder, way, origin))
        checkouts.keep_diff(self.context.key, place, "")
        if modules:
            self.context.observer.warn(well_formed(f"{name}: submodules stay empty: {', '.join(modules)}."))
        return {"commit": commit}

    def simulate(self, task: Json, attempt: Attempt) -> Json:
        return {"commit": "0" * 40}


class PushRunner(StepRunner[PushStep]):
    """Commits a workspace to a branch of the repository that it came from."""

    def __init__(self, step: PushStep, context: StepContext) -> None:
        super().__init__(step, context)
        self._workplace = Workplace(step, context, None, sandboxed=False)

    def prepare(self, scope: Scope) -> Json:
        written = {**self.step.push.model_dump(), "workspace": self.step.workspace}
        return {name: render_text(text, scope) for name, text in written.items()}

    async def run(self, task: Json, attempt: Attempt) -> Json:
        branch, message = task["branch"], well_formed(task["message"]).replace("\0", "")
        if found := refusals(branch=branch):
            raise ItemError(found[0])
        access = await self._workplace.admit(task, attempt)
        if not (history := self._workplace.checkouts.of(access.folder, attempt.position.place)):
            raise ItemError("`push` needs a `checkout` before it, in the same workspace.")
        url, warn = self._url(history.origin, attempt.scope), self.context.observer.warn
        if not is_remote(url) and is_under(real(Path(url)), access.untrusted):
            raise access.deny(url, "agents can write in that repository, and a push would run its hooks unconfined")
        async with turn_in(history, to_write=True):
            commit = await _with_git(lambda git: history.push(git, url, branch, message, warn))
        return {"commit": commit, "branch": branch}

    def simulate(self, task: Json, attempt: Attempt) -> Json:
        return {"commit": "0" * 40, "branch": task["branch"]}

    def _url(self, origin: Origin, scope: Scope) -> str:
        """A login is stored nowhere, so it is taken from the checkout's step again."""
        if not origin["has_login"]:
            return origin["url"]
        for step in all_steps(load_project(self.services.project).pipeline(origin["pipeline"]).steps):
            if isinstance(step, CheckoutStep) and step.id == origin["step"]:
                with contextlib.suppress(TemplateError):
                    written = str(revealed(step.checkout.git, scope, self.services))
                    url = address(written, "HEAD", lambda name: locate(self.context, name))
                    if _public(url, self.context) == origin["url"]:
                        return url
        raise ItemError(
            f'The login for {origin["url"]} is not known here: the `git` of step "{origin["step"]}" gives another '
            "address at this step. Make it from what both steps see, such as `item`, `inputs` and ${TOKEN}."
        )


def _public(url: str, context: StepContext) -> str:
    return context.services.secrets.mask_text(without_login(url))


async def _with_git(work: Callable[[Git], T]) -> T:
    git = Git()
    try:
        return await asyncio.to_thread(work, git)
    finally:
        git.cancel()
