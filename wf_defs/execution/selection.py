"""A selection of steps takes over the work of the steps before it from an earlier run.

That work is held to the same rule as a resume's: what today's files no longer lead to is done again.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import chain

from wf_defs.engine.plans.plan import Node, Plan
from wf_defs.engine.runs.options import Options
from wf_defs.engine.runs.result import no_such_step
from wf_defs.engine.runs.run import Run
from wf_defs.engine.runs.targets import target_of
from wf_defs.spec.steps import ReadStep, Step, StoreStep
from wf_resources.errors import UsageError
from wf_resources.journal.journal import GATE_MARK
from wf_resources.journal.records import RunRecord, StepRecord
from wf_resources.values import Json

_RUNS_SEARCHED = 20

_Lent = dict[Node, tuple[str, StepRecord]]
"""For each node, a run's id and the node's record there."""


def named_nodes(plan: Plan, names: Collection[str]) -> list[Node]:
    """The nodes of these steps, in all rounds. A block comes with all that is inside it."""
    for name in names:
        if name not in plan.steps:
            raise no_such_step(name, plan.steps)
        if not any(node.step_name == name for node in plan.nodes.values()):
            block = next(node for node in plan.nodes.values() if name in (each.step_name for each in node.with_inner()))
            raise UsageError(f'Step "{name}" is done for each item of "{block.name}", not alone. Name "{block.name}".')
    return [node for node in plan.nodes.values() if any(each.step_name in names for each in node.with_blocks())]


def select(run: Run, selected: Sequence[Node], parent_id: str | None) -> set[Node]:
    """The nodes to go through. Work comes from the run that is re-executed, or else from the latest run that did it.

    With an approval among them all come from one run, so that it is never paired with another run's draft.
    """
    redone, needed = run.plan.downstream(selected), run.plan.upstream(selected)
    wanted = [node for node in needed.difference(selected) if not (_asks(node) and node in redone)]
    offers: list[_Lent] = []
    for other in _candidates(run, parent_id, wanted) if wanted and run.record.leg == 1 else ():
        records = run.storage.journal.steps(other.id)
        offers.append(
            {each: (other.id, records[each.key]) for each in wanted if _has_ended(records.get(each.key), other)}
        )
        if all(node in offers[-1] or _may_be_unused(node) for node in wanted):
            break
    if any(map(_asks, wanted)):
        offers = [max(offers, key=len, default={})]
    remade = _workspaces_to_remake(run, selected)
    for unit in {_outermost_rounds(node) for node in wanted}:
        parts = [{node: each for node, each in offer.items() if _outermost_rounds(node) is unit} for offer in offers]
        # A run that took an output over from another does not make it any newer.
        made = (part for part in parts if any(record.made_during for _, record in part.values()))
        for node, (lender, record) in next(chain(made, filter(None, parts)), {}).items():
            _borrow(run, node, lender, record, remade)
    return needed


def _borrow(run: Run, node: Node, lender: str, theirs: StepRecord, remade: Collection[object]) -> None:
    journal, steps = run.storage.journal, run.steps
    for each in node.with_inner():
        if not (_looks_outside(each.step) or (target_of(run, each) in remade and each.step.kind != "push")):
            journal.outcomes.borrow(run.id, each.key, lender)
        if record := journal.step(lender, each.key):
            own = steps.record(each)
            own.origin, own.fingerprint, own.files = record.origin or lender, record.fingerprint, record.files
            own.question, own.asked, own.answer = record.question, record.asked, record.answer
    if theirs.artifact and run.storage.artifacts.exists(theirs.artifact):
        copy = steps.artifact(node.key, steps.content(theirs.artifact), theirs.artifact["schema"])
        steps.record(node).artifact = steps.store(copy)
    inside = tuple(each.key + GATE_MARK for each in node.with_inner())
    gates = [replace(gate, leg=0) for gate in journal.gates(lender) if gate.key.startswith(inside)]
    steps.save(*map(steps.record, node.with_inner()), *gates)


def _workspaces_to_remake(run: Run, selected: Sequence[Node]) -> set[tuple[str, str] | None]:
    """A run's own workspaces start empty, so a selected step needs the earlier steps to work there again."""
    if run.plan.has_checkout:
        return {("workspace", "run"), ("workspace", "item")}
    return {target_of(run, each) for node in selected for each in node.with_inner()} & {("workspace", "run")}


def _looks_outside(step: Step) -> bool:
    """What a database or a store holds shows in no task, so it is read anew. Which files were new must be kept."""
    if isinstance(step, ReadStep):
        return not step.takes_only_new
    return isinstance(step, StoreStep) and not step.store.writes


def _asks(node: Node) -> bool:
    return any(each.step.kind == "approve" for each in node.with_inner())


def _outermost_rounds(node: Node) -> Node:
    """The rounds of a `repeat` belong together, so its start stands for all its nodes. Any other stands for itself."""
    starts = [each.block.start for each in node.with_blocks() if each.block and each.step.kind == "repeat"]
    return starts[-1] if starts else node


def _candidates(run: Run, parent_id: str | None, wanted: list[Node]) -> Iterator[RunRecord]:
    journal, own = run.storage.journal, run.options
    if parent := parent_id and journal.leg(parent_id):
        ids = [parent[0]]
    else:
        ids = [line["run_id"] for line in journal.runs(run.plan.pipeline.name) if line["run_id"] != run.id]
    # Each partition has runs of its own, so those with other inputs do not count towards the limit.
    alike = (other for other in map(journal.run, ids) if other.options["inputs"] == own.inputs)
    for other, _ in zip(alike, range(_RUNS_SEARCHED), strict=False):
        theirs = Options(**other.options)
        has_the_items = not theirs.is_trial or (theirs.limit, theirs.sample) == (own.limit, own.sample)
        is_alike = theirs.corrections == own.corrections and overrides_of(theirs, wanted) == overrides_of(own, wanted)
        if has_the_items and is_alike and not other.preview and set(other.replaced) <= set(run.record.replaced):
            yield other


def overrides_of(options: Options, nodes: list[Node]) -> dict[str, Json]:
    """Gives the overrides that bear on these nodes."""
    bearing = tuple({f"{each.step_name}." for node in nodes for each in (*node.with_blocks(), *node.with_inner())})
    return {target: value for target, value in options.overrides.items() if target.startswith(bearing)}


def _has_ended(record: StepRecord | None, run: RunRecord) -> bool:
    return record is not None and record.leg == run.leg and record.status in ("succeeded", "skipped")


def _may_be_unused(node: Node) -> bool:
    """Whether it lies in a round after the first, which a whole run need not have reached."""
    return any(each.section.last for each in node.with_blocks())
