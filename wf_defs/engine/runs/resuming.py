"""Opens a leg of a run: its first, a resume or an approval."""

import time
from collections.abc import Iterator
from dataclasses import asdict, replace

from wf_defs.engine.plans.plan import Node, Plan
from wf_defs.engine.runs.flow import Flow
from wf_defs.engine.runs.options import Options, Resume
from wf_defs.engine.runs.result import FOR_EACH, no_such_step
from wf_defs.engine.runs.run import Run
from wf_defs.spec.pipeline import partition_of
from wf_resources.errors import UsageError
from wf_resources.journal import Journal
from wf_resources.journal.journal import FORMAT, GATE_MARK
from wf_resources.journal.outcomes import LEVEL_BYTES, State
from wf_resources.journal.records import RunRecord, StepRecord
from wf_resources.values import Json


def first_leg(plan: Plan, options: Options, run_id: str) -> RunRecord:
    # Leaving out what merely repeats a default lets a resume follow a default that was corrected.
    declared = plan.pipeline.inputs
    given = {
        name: value
        for name, value in options.inputs.items()
        if name not in declared or declared[name].required or value != declared[name].default
    }
    record = RunRecord(run_id, plan.pipeline.name, time.time(), preview=options.preview, format=FORMAT)
    record.options = asdict(replace(options, inputs=given))
    return _begin(record, plan, run_id)


def next_leg(plan: Plan, record: RunRecord, dagster_run_id: str) -> RunRecord:
    # A person's delay is free, but the time before it is not. After a stop, the clock starts again.
    if record.status != "waiting":
        record.timeout_used_s = 0
    record.options = {**record.options, "inputs": kept_inputs(plan, record)}
    record.error, record.output, record.variables, record.warnings = None, None, {}, []
    return _begin(record, plan, dagster_run_id)


def kept_inputs(plan: Plan, record: RunRecord) -> dict[str, Json]:
    """The run's inputs that the pipeline still declares."""
    return {name: value for name, value in record.options["inputs"].items() if name in plan.pipeline.inputs}


def check_resume(journal: Journal, plan: Plan, record: RunRecord, resume: Resume) -> None:
    """Raises UsageError unless the run can go on as asked."""
    run = f"Run {record.id[:8]}"
    if record.pipeline != plan.pipeline.name:
        raise UsageError(f'{run} is a run of "{record.pipeline}", not of "{plan.pipeline.name}".')
    if record.preview:
        raise UsageError(f"{run} was a preview, so there is nothing to resume. Use `wf run {record.pipeline}`.")
    if record.status == "running":
        raise UsageError(f"{run} is running in another process. Wait for it to end, or stop it.")
    if resume.leg not in (None, record.leg):
        raise UsageError(f"{run} has gone on since this was asked for. `wf show {record.id[:8]}` says where it stands.")
    if resume.from_step is not None and resume.from_step not in plan.steps:
        raise no_such_step(resume.from_step, plan.steps)
    for name, declared in plan.pipeline.inputs.items():
        if declared.required and name not in record.options["inputs"]:
            raise UsageError(f'{run} has no input "{name}". Give it a default in the pipeline, or start a new run.')
    if resume.approve is not None:
        _gates(list(journal.steps(record.id).values()), journal.gates(record.id), record, resume)
    elif record.status == "succeeded" and resume.from_step is None and not _has_failures(journal, record):
        raise UsageError(f"{run} succeeded, so there is nothing to resume. `--from STEP` does a part of it afresh.")


def apply_resume(run: Run, before: RunRecord, resume: Resume) -> None:
    """Notes the answer, or forgets the steps that are to be done afresh. `before` is the run as it was found."""
    steps = run.steps
    # Like an answer, the end of a batch only lets the run go on: nothing that has failed is tried again.
    collects = before.status == "waiting" and any(
        each.batches for each in steps.records.values() if each.leg == before.leg
    )
    goes_on = resume.approve is not None or collects
    changed, of_items = list(_reopen_failures(run, is_answer=goes_on)), run.storage.journal.gates(run.id)
    if not goes_on:
        _retry_items(run, before)
        changed += _reopen_item_gates(run, of_items)
    if resume.approve is not None:
        for gate in _gates(list(steps.records.values()), of_items, before, resume):
            gate.answer = {"approved": resume.approve, "note": run.services.secrets.mask_text(resume.note)}
            gate.close_if_late()
            changed.append(gate)
        run.settled = _standing_outcomes(run, before.leg)
    elif run.out_of_time:
        run.record.timeout_used_s = 0
    if resume.from_step is not None:
        newest = run.storage.journal.attempts.last_id()
        for node in _redone_from(run.plan, resume.from_step):
            run.storage.journal.outcomes.void(run.id, node.key)
            steps.records[node.key] = StepRecord(node.key, node.name, position=node.position, afresh_after=newest)
            changed.append(steps.records[node.key])
            changed += [
                StepRecord(gate.key, gate.name) for gate in of_items if gate.key.startswith(node.key + GATE_MARK)
            ]
    steps.save(*changed)


def _has_failures(journal: Journal, run: RunRecord) -> bool:
    """Those that `tolerate` or `continue_on_error` let pass. In a round they are history."""
    steps = journal.steps(run.id)
    records = [each for each in steps.values() if each.leg == run.leg and not each.round and not each.answer]
    return any(each.status == "failed" or each.counts.get("failed") for each in records) or any(
        State.FAILED in journal.outcomes.counts(run.id, each.key, steps[block].outcomes_leg)
        for each in records
        if (block := each.key.partition(FOR_EACH)[0]) != each.key
    )


def _retry_items(run: Run, before: RunRecord) -> None:
    """Failed items are tried again, but not in a round that was judged.

    Where the run was stopped further on, a step that has ended keeps the failures that it tolerated.
    """
    log = run.storage.journal.outcomes
    for node in run.plan.every_node():
        record = run.steps.records.get(_outermost(node).key)
        if record is None or (record.status == "succeeded" and before.status not in ("succeeded", "waiting")):
            continue
        failed = log.places(run.id, node.key, State.FAILED)
        for until in filter(None, (each.section.until for each in node.with_blocks()) if failed else ()):
            judged = set(log.places(run.id, until.key, State.SUCCEEDED))
            size = LEVEL_BYTES * sum(bool(each.inner) for each in until.with_blocks())
            failed = [place for place in failed if place[:size] not in judged]
        log.retry(run.id, node.key, failed)


def _outermost(node: Node) -> Node:
    return _outermost(node.holder) if node.holder else node


def _redone_from(plan: Plan, name: str) -> Iterator[Node]:
    """The step and all that wait for it. Of a block around it, that leaves out the steps before it."""
    named = [node for node in plan.nodes.values() if node.step_name == name]
    around = [node for node in plan.nodes.values() if node.inner and name in node.inner.steps and node not in named]
    for node in plan.downstream([*named, *around]):
        yield node
        if node.inner:
            yield from _redone_from(node.inner, name) if node in around else node.inner.every_node()


def _reopen_item_gates(run: Run, gates: list[StepRecord]) -> Iterator[StepRecord]:
    """A rejection is asked about again if it has failed its block."""
    for gate in filter(_is_rejected, gates):
        block = run.steps.records.get(gate.key.partition("[].")[0])
        if block and block.status == "failed":
            gate.answer = gate.open_until = None
            yield gate


def _standing_outcomes(run: Run, leg: int) -> list[Node]:
    """Once a failure, a timeout or a rejection has decided the run, an answer leads only to `always` steps."""
    records = {node: record for node in run.plan.nodes.values() if (record := run.steps.record(node)).leg == leg}
    failures = (node for node, record in records.items() if record.status == "failed" or _is_rejected(record))
    if run.out_of_time or not all(map(Flow(run).forgives, failures)):
        return [node for node, record in records.items() if record.status != "waiting"]
    return []


def _is_rejected(record: StepRecord) -> bool:
    return record.answer is not None and not record.answer["approved"]


def _reopen_failures(run: Run, *, is_answer: bool) -> Iterator[StepRecord]:
    """What failed is tried again, unless it was allowed to fail and a person or an `until` has decided since."""
    for node in run.plan.nodes.values():
        if (record := run.steps.records.get(node.key)) is None:
            continue
        is_rejected = _is_rejected(record)
        if is_rejected or record.failure or record.status == "failed":
            sections = [each.section for each in node.with_blocks()]
            is_judged = any(section.until and run.steps.record(section.until).artifact for section in sections)
            if not (Flow(run).forgives(node) and (is_rejected or is_answer or is_judged)):
                record.failure, record.snapshots = None, {}
                record.answer, record.open_until = None if is_rejected else record.answer, None
                yield record


def _gates(own: list[StepRecord], of_items: list[StepRecord], run: RunRecord, resume: Resume) -> list[StepRecord]:
    """Those that an answer is for: one of the run's own, or any number of its items'."""
    own = [record for record in own if record.asked != "items"]
    waiting = [each for each in (*own, *of_items) if each.leg == run.leg and each.status == "waiting" and each.asked]
    if not waiting or (run.status != "waiting" and not any(each.item is None for each in waiting)):
        state = "it waits for a batch" if run.status == "waiting" else f"its status is {run.status}"
        raise UsageError(f"Run {run.id[:8]} is not waiting for an answer: {state}.")
    chosen = [record for record in waiting if resume.step in (None, record.name, record.key)]
    if resume.question and not any(str(record.asked).startswith(resume.question) for record in chosen):
        raise UsageError(
            f"This question has been answered, or has changed. `wf show {run.id[:8]}` has those that wait."
        )
    if resume.item is not None and chosen:
        items = sorted({record.item for record in chosen if record.item is not None})
        chosen = [record for record in chosen if record.item == resume.item]
        if not chosen:
            listed = ", ".join(map(str, items[:20])) + ", …" * (len(items) > 20)
            advice = f"These are: {listed}." if items else "No item is; leave out `--item`."
            raise UsageError(f"Item {resume.item} of run {run.id[:8]} is not waiting for an answer. {advice}")
    if not chosen or (len(chosen) > 1 and any(record.item is None for record in chosen)):
        names = ", ".join(dict.fromkeys(str(record.name) for record in waiting))
        raise UsageError(f"Run {run.id[:8]} is waiting at: {names}. Name one of these with `--step`.")
    return chosen


def _begin(record: RunRecord, plan: Plan, dagster_run_id: str) -> RunRecord:
    record.status, record.leg, record.leg_started = "running", record.leg + 1, time.time()
    record.dagster_run_id = dagster_run_id
    record.partition = partition_of(plan.pipeline, record.options["inputs"])
    record.store, record.operation = plan.pipeline.store, plan.pipeline.operation
    blocks = {
        node.name: around
        for node in plan.every_node()
        for around in [each.step_name for each in node.with_blocks() if each.step_name != node.step_name][:1]
    }
    record.outline = {
        name: {
            "name": step.name or name,
            "description": step.description,
            "contact": step.contact,
            "metadata": step.metadata,
            "kind": step.kind,
            "after": plan.waits_for(name),
            "inside": blocks.get(name),
        }
        for name, step in plan.steps.items()
    }
    return record
