"""Whether a step that is due runs, is skipped, or waits for a person."""

import time
from typing import Literal

from wf_defs.engine.items.file_marks import last_replaced
from wf_defs.engine.plans.dataflow import sources
from wf_defs.engine.plans.plan import Node
from wf_defs.engine.runs.flow import Flow
from wf_defs.engine.steps.scope import Names
from wf_defs.spec.steps import ApproveStep, WriteStep
from wf_defs.spec.templates import holds, render_text
from wf_resources.errors import WfError
from wf_resources.values import digest_large

Action = Literal["run", "skip", "wait"]


def screen(flow: Flow, node: Node) -> Action:
    """Judges the node's `if` and its gate. Call it on any thread."""
    step = node.step
    condition = step.condition if node.role in ("step", "start") else None
    has_gate = isinstance(step, ApproveStep) and not flow.run.options.preview
    if not (condition is not None or has_gate or isinstance(step, WriteStep)):
        return "run"
    names = Names(flow, node.section, node)
    try:
        # A preview cannot know, so it counts the step in.
        is_off = condition is not None and not holds(condition, names.scope) and not names.simulated
        if is_off or _has_nothing_to_write(flow, node, names):
            if not flow.depth:
                flow.steps.record(node).context = flow.run.services.secrets.mask(names.as_read())
            return "skip"
        if has_gate and not _is_answered(flow, node, names):
            return "wait"
    except WfError:
        pass  # The step's own work meets the same error, and fails with it.
    return "run"


def _has_nothing_to_write(flow: Flow, node: Node, names: Names) -> bool:
    """What a failed or skipped step leaves must not empty a file."""
    if not isinstance(node.step, WriteStep) or node.step.for_each is not None:
        return False
    has_gap = any(flow.steps.status(each) in ("failed", "skipped") for each in flow.plan.upstream(node.waits_for))
    return (has_gap or bool(flow.depth) or bool(node.section.block)) and names.scope["input"] is None


def _is_answered(flow: Flow, node: Node, names: Names) -> bool:
    assert isinstance(node.step, ApproveStep)
    run, record = flow.run, flow.kept_record(node)
    question = run.services.secrets.mask_text(render_text(node.step.approve, names.scope))
    shown = run.checkouts.show(node.key, flow.position.place, is_answered=record.answer is not None)
    # An answer was given to one question about one input and one state of the files, and passes no other.
    about = {"question": question, "input": names.scope["input"]}
    if shown.trees:
        about["trees"] = shown.trees
    # The output of a `write` is only a path or a count, and stands for what it has written. That of code may too.
    before = sources(node)
    written = [flow.steps.record(each).fingerprint for each in before if isinstance(each.step, WriteStep)]
    code = (each for each in before if each.step.kind in ("python", "run"))
    written += [str(at) for each in code if (at := last_replaced(run, each, flow.position.place))]
    record.first_written = record.first_written or written
    asked = digest_large(about if written == record.first_written else {**about, "written": written})
    if record.asked != asked:
        warning = f'"{node.name}" asks again, since its question or input has changed.'
        if record.answer and warning not in run.record.warnings:
            run.record.warnings.append(warning)
        record.question, record.asked, record.answer, record.open_until = question + shown.text, asked, None, None
    if record.answer is None and node.step.timeout:
        record.open_until = record.open_until or time.time() + node.step.timeout
        record.close_if_late()
    if record.answer and record.answer["approved"]:
        run.checkouts.approve(node.key, flow.position.place)
    return record.answer is not None
