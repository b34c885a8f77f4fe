"""What a step may say about its workspace, its sandbox and its repository."""

import re
import shutil

from wf_defs.spec.checks.catalog import Catalog, Problems
from wf_defs.spec.loading.config import provider_of
from wf_defs.spec.loading.pipeline import Draft
from wf_defs.spec.steps import (
    BUILT_IN_KINDS,
    CallStep,
    CheckoutStep,
    PromptStep,
    PushStep,
    RunStep,
    Step,
    all_steps,
    inner_steps,
    path_to,
)
from wf_defs.spec.templating.references import references, templates_of
from wf_resources.git import NO_GIT, refusals
from wf_resources.sources.base import holds_template

# Programs in a hidden folder, such as .venv, may be open through PATH.
_FILE_OF_THE_PROJECT = re.compile(r"(?:\$\{?WF_PROJECT\}?|\{\{ *run\.project *\}\})\"?/(\w[\w./-]*)")
_SAME_WORKSPACE = ", in the same workspace. Each item of a `for_each` block has its own."


def has_workspace(step: Step, project: Catalog) -> bool:
    """Whether it starts a command in one."""
    if isinstance(step, PromptStep):
        provider = provider_of(project.config, step)
        return provider is None or provider.is_agent
    return isinstance(step, RunStep) or step.kind not in BUILT_IN_KINDS


def workspace_problems(step: Step, draft: Draft, project: Catalog) -> Problems:
    if isinstance(step, PromptStep | RunStep):
        yield from _limits(step, project)
    if isinstance(step, RunStep):
        yield from _closed_files(step, draft, project)
    if isinstance(step, CheckoutStep | PushStep):
        yield from _repository(step)
    if isinstance(step, PushStep) and not _has_checkout(step, draft, project):
        yield ("push",), f"`push` needs a `checkout` before it{_SAME_WORKSPACE}"
    elif isinstance(step, PushStep) and (agent := _agent_elsewhere(step, draft, project)):
        problem = (
            f'no step can change what it pushes, since each item of "{agent.id}" has an empty workspace of its own.'
        )
        yield ("push",), f"{problem} Give that step `workspace: run`."
    for template in templates_of(step):
        named = {name[1] for name in references(template) if name[0] in ("steps", "last") and name[2:3] == ("diff",)}
        for other in all_steps(draft.pipeline.steps):
            if other.id in named and not _has_checkout(other, draft, project):
                yield template.where, f'step "{other.id}" has a `diff` only after a `checkout`{_SAME_WORKSPACE}'


def _limits(step: PromptStep | RunStep, project: Catalog) -> Problems:
    if step.access == "read" and not has_workspace(step, project):
        yield ("access",), "`access` is only for `run` steps and agent commands."
    elif step.sandbox is False:
        if step.access == "read":
            yield ("access",), "only the sandbox can hold a step to `access: read`. Leave out `sandbox: false`."
        if isinstance(step, RunStep) and step.lists_hosts:
            yield ("network",), "only the sandbox can hold a step to its `network`. Leave out `sandbox: false`."


def _closed_files(step: RunStep, draft: Draft, project: Catalog) -> Problems:
    """Finds a project file that a command names and cannot reach, since it follows an agent and is confined."""
    if step.sandbox is not None or step.agent or step.workspace != "run" or step.id in draft.damaged:
        return
    if not (named := _FILE_OF_THE_PROJECT.search(step.run if isinstance(step.run, str) else str(step.run))):
        return
    blocks = path_to(step, draft.pipeline.steps)[:-1]
    beside = inner_steps(blocks[-1]) if blocks else draft.pipeline.steps
    for other in beside[: beside.index(step)]:
        writes_here = isinstance(other, PromptStep) and other.access == "write" and other.workspace == "run"
        if writes_here and has_workspace(other, project) and other.id not in draft.damaged:
            problem = f'it follows the agent of "{other.id}", so it runs confined and cannot reach {named[1]}.'
            yield ("run",), f"{problem} Grant the folder through an `agent`'s `shared`, or say `sandbox: false`."
            return


def _repository(step: CheckoutStep | PushStep) -> Problems:
    if not shutil.which("git"):
        yield (step.kind,), NO_GIT
    written = dict(step.checkout if isinstance(step, CheckoutStep) else step.push)
    for key, name in {"git": "url", "ref": "ref", "branch": "branch"}.items():
        if key in written and not holds_template(written[key]) and "${" not in written[key]:
            yield from (((step.kind, key), problem) for problem in refusals(**{name: written[key]}))


def _has_checkout(step: Step, draft: Draft, project: Catalog) -> bool:
    """Whether the step's workspace may hold one. It may also come from a pipeline that calls this one or is called."""
    checkouts = [each for each in all_steps(draft.pipeline.steps) if isinstance(each, CheckoutStep)]
    ours, *theirs = (_workspace_of(each, draft, project) for each in (step, *checkouts))
    if draft.damaged or (theirs and (None in (ours, *theirs) or ours in theirs)):
        return True
    drafts = filter(None, map(project.draft, project.names()))
    kinds = {type(each) for other in drafts for each in all_steps(other.pipeline.steps)}
    return {CheckoutStep, CallStep} <= kinds


def _agent_elsewhere(push: PushStep, draft: Draft, project: Catalog) -> Step | None:
    """An agent in a block, if that is not where the push is, and nothing else can write there."""
    steps, pushed = list(all_steps(draft.pipeline.steps)), _workspace_of(push, draft, project)
    places = [(each, _workspace_of(each, draft, project)) for each in steps if has_workspace(each, project)]
    kinds = {each.kind for each in steps}
    if pushed != ("run", "") or draft.damaged or "checkout" not in kinds or kinds & {"python", "write", "call"}:
        return None
    if any(place is None or place[0] != "item" for _, place in places):
        return None
    return next((each for each, _ in places if isinstance(each, PromptStep)), None)


def _workspace_of(step: Step, draft: Draft, project: Catalog) -> tuple[str, str] | None:
    """Its name and, if each item has its own, the id of the step that has the items. None: only a run can tell."""
    loops = [each for each in path_to(step, draft.pipeline.steps) if each.for_each is not None]
    blocks = [each for each in loops if each is not step]
    name = "item" if blocks and "workspace" not in step.model_fields_set else step.workspace
    if name != "item" or name in project.config.workspaces:
        return None if holds_template(name) else (name, "")
    return (name, (blocks or loops)[-1].id) if loops else None
