"""How a waiting step is answered from the UI: by a link that opens the Launchpad with the answer filled in."""

import dagster as dg
import yaml

from wf_defs.compiler.assets import launchpad_url
from wf_defs.engine.run import Run
from wf_defs.spec.pipeline import Input
from wf_resources.journal.records import StepRecord
from wf_resources.values import Json, is_within

_BLANKS: dict[str, Json] = {"string": "", "array": [], "object": {}}
_INPUT_BYTES = 200


def questions(run: Run, job: str) -> list[tuple[str, dict[str, dg.MetadataValue[Json]]]]:
    """For each step that waits, a message and its links."""
    records = run.ledger.records.values()
    gates = [gate for gate in records if gate.leg == run.record.leg and gate.status == "waiting" and gate.asked]
    return [
        (
            f'Step "{gate.name}" asks: {gate.question}',
            {"approve": _link(run, job, gate, approve=True), "reject": _link(run, job, gate, approve=False)},
        )
        for gate in gates
    ]


def _link(run: Run, job: str, gate: StepRecord, *, approve: bool) -> dg.MetadataValue[Json]:
    answer = {"approve": approve, "note": "", "run": run.id, "leg": run.record.leg, "step": gate.name}
    declared = run.plan.pipeline.inputs
    inputs = {name: _short(run.inputs[name], each) for name, each in declared.items() if each.required}
    config = yaml.safe_dump({"resume": answer}, sort_keys=False)
    if inputs:
        config += "# The Launchpad insists on these, but the run keeps its own.\n" + yaml.safe_dump({"inputs": inputs})
    return dg.MetadataValue.url(launchpad_url(job, config))


def _short(value: Json, declared: Input) -> Json:
    return value if declared.enum or is_within(value, _INPUT_BYTES) else _BLANKS.get(declared.type, value)
