"""`only: new`, at the end of a run that succeeded: which of its files are done with."""

from collections.abc import Iterable, Iterator

from wf_defs.engine.plans.plan import Node
from wf_defs.engine.runs.run import Run
from wf_defs.spec.steps import ReadStep
from wf_resources.journal.outcomes import State
from wf_resources.values import Json, elements_at


def confirm_new_files(run: Run) -> list[str]:
    """A file stays new while a row made from it has failed. Gives the warnings."""
    nodes, steps = run.plan.nodes.values(), run.steps
    readers = [node for node in nodes if any(map(takes_only_new, node.with_inner()))]
    is_selection = any(
        steps.record(node).origin or steps.status(node) == "not_run" for node in nodes if steps.current(node)
    )
    if not readers or is_selection or run.options.is_partial:
        return []
    from wf_defs.steps.data.new_files import confirm

    failed = (item for node in run.plan.downstream(readers) for item in _failed_items(run, node))
    return confirm(run.services, run.record, paths_of(failed))


def paths_of(items: Iterable[Json]) -> set[str | None]:
    """The files that these rows were made from. None stands for a row that does not tell."""
    paths = (item.get("path") if isinstance(item, dict) else None for item in items)
    return {path if isinstance(path, str) else None for path in paths}


def takes_only_new(node: Node) -> bool:
    return isinstance(node.step, ReadStep) and node.step.takes_only_new


def _failed_items(run: Run, node: Node) -> Iterator[Json]:
    """None stands for all. A rejection is a decision, and what failed in a round was judged: neither counts."""
    journal, record = run.storage.journal, run.steps.current(node)
    if record is None or record.round or record.answer:
        return
    if record.status == "failed":
        yield None
    elif record.items:
        inner = [each for each in node.inner.every_node() if not each.section.round] if node.inner else []
        keys = [
            each.key
            for each in (node, *inner)
            if State.FAILED in journal.outcomes.counts(run.id, each.key, record.outcomes_leg)
        ]
        shown = (each for key in keys for each in journal.outcomes.shown(run.id, key, record.outcomes_leg))
        failed = {each.item or 0 for each in shown if each.state == State.FAILED}
        gates = (gate for gate in journal.gates(run.id) if gate.key.startswith(f"{node.key}[")) if failed else ()
        failed -= {gate.item for gate in gates if gate.leg == run.record.leg and gate.status == "failed"}
        yield from elements_at(run.steps.content(record.items), sorted(failed)) if failed else ()
