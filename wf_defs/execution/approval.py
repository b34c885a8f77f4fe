"""How a waiting step is answered from the UI: by a link that opens a Launchpad with the answer filled in."""

import json
from collections.abc import Iterator
from urllib.parse import quote_plus

import dagster as dg

from wf_defs.engine.runs.result import Result
from wf_defs.engine.runs.run import Run
from wf_defs.execution import tags
from wf_resources.journal.records import StepRecord
from wf_resources.values import Json

_ITEMS_SHOWN = 20
_HOW = "open a link, add a note if you like, and launch."
# In a block scalar no character needs escaping.
_NOTE = "  note: |-  # Write it on the next line.\n    "

_Links = dict[str, dg.MetadataValue[Json]]


def questions(run: Run, job: str) -> Iterator[tuple[str, _Links]]:
    """Messages with their metadata. The links come apart from the question, because the UI cuts a long event off."""
    steps: dict[str, list[StepRecord]] = {}
    for gate in sorted(Result(run.storage, run.record).gates(), key=lambda gate: gate.item or 0):
        steps.setdefault(str(gate.name), []).append(gate)
    for name, gates in steps.items():
        for gate in gates[:_ITEMS_SHOWN]:
            whose = "" if gate.item is None else f" about item {gate.item}"
            yield f'Step "{name}" asks{whose}: {gate.question}', {}
            yield f'To answer "{name}"{whose}, {_HOW}', _links(run, job, step=gate.key, question=str(gate.asked)[:12])
        if (more := len(gates) - _ITEMS_SHOWN) > 0:
            ways = f"Each answer's run shows the next, and `wf approve {run.id[:8]}` answers all {len(gates):,}."
            yield f'{more:,} more wait at "{name}". {ways}', {}
        elif len(gates) > 1:
            yield (
                f'To answer all {len(gates)} of "{name}" above, {_HOW}',
                _links(run, job, step=name, leg=run.record.leg),
            )


def launchpad_url(job: str, config: str | None = None) -> str:
    """`guess` is the UI's own route to a job in whichever code location has it."""
    setup = "/setup?config=" + quote_plus(config, safe=":") if config else ""
    return f"/guess/{job}/playground{setup}"


def _links(run: Run, job: str, **which: Json) -> _Links:
    def link(approve: bool) -> dg.MetadataValue[Json]:
        # In quotes, since the browser would take an id such as 1234567e-1234 for a number.
        fields = {"approve": approve, "run": run.id[:13], **which}
        config = "resume:\n" + "".join(f"  {name}: {json.dumps(value)}\n" for name, value in fields.items())
        return dg.MetadataValue.url(launchpad_url(tags.answer_job(job), config + _NOTE))

    return {"approve": link(True), "reject": link(False)}
