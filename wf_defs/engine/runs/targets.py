"""Steps that work on the same thing. If one changes it again, what the later ones did there counts no more."""

from collections.abc import Iterator

from wf_defs.engine.plans.plan import Node
from wf_defs.engine.runs.run import Run
from wf_defs.spec.steps import PromptStep, ReadStep, WriteStep
from wf_resources.journal.outcomes import LEVEL_BYTES


def target_of(run: Run, node: Node) -> tuple[str, str] | None:
    """As it is written: a workspace, a file or a database."""
    step = node.step
    if isinstance(step, WriteStep):
        return ("file", step.write) if isinstance(step.write, str) else ("database", str(step.write.get("sql")))
    if isinstance(step, ReadStep) and "sql" in step.options:
        return "database", str(step.options["sql"])
    if step.kind in ("run", "checkout", "push") or (isinstance(step, PromptStep) and run.services.is_agent(step.agent)):
        return "workspace", "item" if node.holder and "workspace" not in step.model_fields_set else step.workspace
    return None


def later_on_target(run: Run, node: Node) -> list[tuple[Node, int]]:
    """The steps after this one that work on its target, each with how much of a place it shares with this one."""
    target = target_of(run, node)
    if target is None or (node.step.for_each is not None and target == ("workspace", "item")):
        return []
    begun = set(run.storage.journal.outcomes.steps(run.id))
    later = [(each, size) for each, size in _later(run, node) if each.key in begun and target_of(run, each) == target]
    # Rows that were added to a table are not undone by others.
    return [(each, size) for each, size in later if target[0] != "database" or isinstance(each.step, ReadStep)]


def _later(run: Run, node: Node) -> Iterator[tuple[Node, int]]:
    """One item's work leaves that of other items as it is."""
    levels = [each for each in node.with_blocks() if each is node or each.inner]
    is_own_folder = target_of(run, node) == ("workspace", "item")
    for depth, here in zip(range(len(levels) - 1, -1, -1), levels[:1] if is_own_folder else levels, strict=False):
        plan = here.holder.inner if here.holder and here.holder.inner else run.plan
        for later in plan.downstream([here]) - {here}:
            if here.step.for_each is None:
                inner = later.inner.every_node() if later.inner and not is_own_folder else ()
                yield from ((each, depth * LEVEL_BYTES) for each in (later, *inner))
            elif later.step.for_each is None:
                yield later, depth * LEVEL_BYTES
