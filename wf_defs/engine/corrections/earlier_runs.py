"""Holds a step's corrections against the rows of earlier runs, to find what a run's own rows cannot show."""

from collections.abc import Iterator, Sequence

from wf_defs.engine.corrections.finding import USUAL_KEYS, Corrected, RowsOfRun
from wf_defs.engine.corrections.given import why_not_correctable
from wf_defs.engine.items.row_names import describe_item
from wf_defs.engine.plans.plan import Node
from wf_defs.engine.runs.new_files import paths_of, takes_only_new
from wf_defs.engine.runs.options import Options
from wf_defs.engine.runs.run import Run
from wf_resources.journal.records import RunRecord
from wf_resources.storage.corrections import Correction
from wf_resources.values import Json, digest, elements_at


def renew_corrected_files(run: Run) -> None:
    """Under `only: new`, renews the files whose rows an edit of a `corrections` file bears on, as after a git pull."""
    if run.options.is_rehearsal or run.record.leg > 1 or not any(map(takes_only_new, run.plan.every_node())):
        return
    from wf_defs.steps.data.new_files import renew

    log, pipeline = run.storage.journal.corrections, run.record.pipeline
    for node in (each for each in _correctable(run) if each.step.corrections):
        # A copy of the file as the last run saw it is kept under a name that no step can have.
        copy = f"{node.step_name}:seen"
        seen, kept = log.of(pipeline, copy), log.of(pipeline, node.step_name, node.step.corrections)
        added, removed = _not_among(kept, seen), _not_among(seen, kept)
        changed = [*added, *removed]
        for other in _real_runs(run) if changed else ():
            items, holding = _holding(run, other, node, changed)
            if holding:
                paths = paths_of(elements_at(items, holding))
                renew(run.services.project, run.services.database_url or "", pipeline, other.id, paths)
        if changed:
            log.change(pipeline, copy, None, added, removed)


def lost_corrections(run: Run) -> Iterator[str]:
    """Warns of those whose rows have no key and were edited since the last run, so that no row leads to them."""
    if run.options.is_rehearsal or not run.options.corrections or any(map(takes_only_new, run.plan.every_node())):
        return
    for node in _correctable(run):
        holder = node.holder or node
        record = run.steps.current(holder)
        if holder.step.key or not (record and record.items):
            continue
        kept = run.storage.journal.corrections.of(run.record.pipeline, node.step_name, node.step.corrections)
        if not (keyless := [each for each in kept if each.given and not _has_key(each.given.item)]):
            continue
        alike = (other for other in _real_runs(run) if other.options["inputs"] == run.options.inputs)
        earlier = (found for other in alike if (found := _holding(run, other, node, keyless))[0])
        items, holding = next(earlier, ((), {}))
        own_items, own = _holding(run, run.record, node, keyless)
        known = {each.name for found in own.values() for each in found}
        if lost := [index for index, found in holding.items() if found[0].name not in known]:
            # The step has told of a row that is still there, and whose inputs or files have changed.
            lost = _gone(lost, items, own_items)
        if lost:
            first = describe_item(lost[0], items[lost[0]], None)
            yield (
                f'Step "{node.step_name}" has corrections that were set aside ({len(lost):,}), since their rows were '
                f"edited or removed. The first was for item {first}. The step answered edited rows anew."
            )


def _gone(indices: list[int], items: Sequence[Json], present: Sequence[Json]) -> list[int]:
    still_there, rows = set(map(digest, present)), zip(indices, elements_at(items, indices), strict=True)
    return [index for index, item in rows if digest(item) not in still_there]


def _correctable(run: Run) -> list[Node]:
    """A node for each step whose rows can be corrected. Of a step in rounds, the first round's stands for it."""
    nodes = [node for node in run.plan.every_node() if node.name and not why_not_correctable(node)]
    return list({node.name: node for node in reversed(nodes)}.values())


def _real_runs(run: Run) -> Iterator[RunRecord]:
    """The pipeline's other runs that were no preview or trial, the newest first."""
    journal = run.storage.journal
    others = (journal.run(line["run_id"]) for line in journal.runs(run.record.pipeline) if line["run_id"] != run.id)
    return (other for other in others if not Options(**other.options).is_rehearsal)


def _holding(
    run: Run, of: RunRecord, node: Node, corrections: list[Correction]
) -> tuple[Sequence[Json], dict[int, list[Correction]]]:
    """The step's rows in that run, and by index those of these corrections that hold for them."""
    storage = run.storage
    record = storage.journal.step(of.id, (node.holder or node).key)
    if not (record and record.items and storage.artifacts.exists(record.items)):
        return (), {}
    rows, items = RowsOfRun(run.services.project, storage, of, record, node), storage.artifacts.load(record.items)
    return items, rows.holding(Corrected(corrections, rows.key), items)


def _not_among(corrections: list[Correction], others: list[Correction]) -> list[Correction]:
    outputs = {each.name: [each.output] for each in others}
    return [each for each in corrections if outputs.get(each.name) != [each.output]]


def _has_key(item: Json) -> bool:
    return isinstance(item, dict) and not item.keys().isdisjoint(USUAL_KEYS)
