"""Steps that work on the same thing. If one changes it again, what the later ones did there counts no more."""

import os
from collections.abc import Collection, Iterator

from wf_defs.engine.plans.plan import Node
from wf_defs.engine.runs.run import Run
from wf_defs.spec.steps import PromptStep, ReadStep, WriteStep
from wf_resources.journal.outcomes import LEVEL_BYTES
from wf_resources.storage.state import FOLDER

Target = tuple[str, str]
"""A workspace, a file or a database, and its name as it is written."""


def target_of(run: Run, node: Node) -> Target | None:
    step = node.step
    if isinstance(step, WriteStep):
        return ("file", step.write) if isinstance(step.write, str) else ("database", str(step.write.get("sql")))
    if isinstance(step, ReadStep) and "sql" in step.options:
        return "database", str(step.options["sql"])
    if step.kind in ("run", "checkout", "push") or (isinstance(step, PromptStep) and run.services.is_agent(step.agent)):
        return "workspace", "item" if node.holder and "workspace" not in step.model_fields_set else step.workspace
    return None


def workspaces_holding(run: Run, files: Collection[str]) -> Iterator[Target]:
    """For files that a function or a `write` has changed, by their paths in the project."""
    own = f"{FOLDER}/runs/{run.id}"
    folders = {"run": f"{own}/workspace", "item": f"{own}/items"}
    folders |= {name: os.path.normpath(each.path) for name, each in run.services.config.workspaces.items()}
    for name, folder in folders.items():
        if any(file.startswith(f"{folder}/") for file in files):
            yield "workspace", name


def later_on_target(run: Run, node: Node, target: Target) -> list[tuple[Node, int]]:
    """The steps after this one that work on the target, each with how much of a place it shares with this one."""
    is_own_folder = target == ("workspace", "item")
    if node.step.for_each is not None and is_own_folder:
        return []
    begun = set(run.storage.journal.outcomes.steps(run.id))
    later = (pair for pair in _later(run, node, is_own_folder) if pair[0].key in begun)
    later = ((each, size) for each, size in later if target_of(run, each) == target)
    # Rows that were added to a table are not undone by others.
    return [(each, size) for each, size in later if target[0] != "database" or isinstance(each.step, ReadStep)]


def _later(run: Run, node: Node, is_own_folder: bool) -> Iterator[tuple[Node, int]]:
    """One item's work leaves that of other items as it is."""
    levels = [each for each in node.with_blocks() if each is node or each.inner]
    for depth, here in zip(range(len(levels) - 1, -1, -1), levels[:1] if is_own_folder else levels, strict=False):
        plan = here.holder.inner if here.holder and here.holder.inner else run.plan
        for later in plan.downstream([here]) - {here}:
            if here.step.for_each is None:
                inner = later.inner.every_node() if later.inner and not is_own_folder else ()
                yield from ((each, depth * LEVEL_BYTES) for each in (later, *inner))
            elif later.step.for_each is None:
                yield later, depth * LEVEL_BYTES
