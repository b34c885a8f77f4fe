"""A run's result, read from the journal and the artifacts. It needs neither the spec nor Dagster."""

from collections.abc import Iterable, Iterator
from dataclasses import asdict

from wf_defs.engine.runs.storage import Storage
from wf_resources.errors import UsageError
from wf_resources.journal.outcomes import State
from wf_resources.journal.records import ArtifactRef, RunRecord, StepRecord, Usage
from wf_resources.journal.times import timestamp
from wf_resources.values import Json, encode, encode_in_pieces, held

FOR_EACH = "[]."
"""In a key, after that of a block which runs for each item."""
_ENDINGS = {
    "running": "running",
    "waiting": "waiting for approval",
    "failed": "failed",
    "timed_out": "timed out",
    "canceled": "canceled",
    "interrupted": "interrupted",
}


class Result:
    """Outputs can be large, so each is loaded only when it is asked for."""

    def __init__(self, storage: Storage, run: RunRecord) -> None:
        self.storage, self.run = storage, run
        self.records = storage.journal.steps(run.id)
        self._totals = storage.journal.attempts.totals(run.id)
        for key, (count, usage) in self._totals.items():
            if key in self.records and self.records[key].scale != 1:
                self._totals[key] = count, usage.times(self.records[key].scale)
        self._current = [record for record in self.records.values() if record.leg == run.leg]
        latest = {record.name: record for record in self._current}
        self.steps = {name: latest.get(name) or StepRecord(name, name) for name in run.outline}
        """The record of each step's last round, in the file's order."""
        self._places: dict[str, dict[int, bytes]] = {}
        for record in (each for each in self._current if each.status == "running" and each.items):
            # A step counts its items when it ends.
            counts = storage.journal.outcomes.counts(run.id, record.key, record.outcomes_leg)
            record.counts = {state.status: count for state, count in counts.items() if state}
            if left := record.item_count - sum(record.counts.values()):
                record.counts["not_run"] = max(left, 0)
        if run.status == "interrupted":
            for record in self._current:
                if record.status == "running":
                    died = None if FOR_EACH in record.key else "The process died while it ran."
                    record.status, record.error = "failed" if died else "not_run", died

    @property
    def completed(self) -> int:
        return sum(record.status == "succeeded" for record in self.steps.values())

    @property
    def message(self) -> str:
        skipped = sum(record.status == "skipped" for record in self.steps.values())
        counts = f"{self.completed} of {len(self.steps)} steps" + (f" ({skipped} skipped)" if skipped else "")
        if self.run.status == "succeeded":
            return f"{counts} in {self.run.duration_s:.1f} s"
        took = "" if self.run.status == "running" else f" in {self.run.duration_s:.1f} s"
        ending = (
            "waiting for a batch" if self.run.status == "waiting" and not self.gates() else _ENDINGS[self.run.status]
        )
        return f"{ending} after {counts}{took}"

    @property
    def errors(self) -> list[dict[str, Json]]:
        """A round that another followed is history: its step's attempts tell of it."""
        last = (record for record in self._current if record is self.steps.get(record.name or ""))
        errors = [{"step": record.name, "message": record.error} for record in last]
        return [error for error in (*errors, {"step": None, "message": self.run.error}) if error["message"]]

    @property
    def warnings(self) -> list[dict[str, Json]]:
        ran = [record for record in self._current if record.status in ("succeeded", "failed", "waiting")]
        of_steps = dict.fromkeys((self._step_name(record), message) for record in ran for message in record.warnings)
        pairs = [*of_steps, *((None, message) for message in self.run.warnings)]
        return [{"step": step, "message": message} for step, message in pairs]

    @property
    def notes(self) -> dict[str, str]:
        """What steps have to say of how they went about their work."""
        told = ((name, note) for name, record in self.steps.items() for note in record.notes.values())
        return {name: note["summary"] for name, note in told if isinstance(note, dict) and note.get("summary")}

    def usage(self, step: str | None = None) -> Usage:
        """Of the whole run, over all its legs, or of all rounds of one step."""
        keys = self._totals if step is None else [record.key for record in self.rounds(step)]
        total = Usage()
        for key in keys:
            total.add(self._totals.get(key, (0, Usage()))[1])
        return total

    def rounds(self, step: str) -> list[StepRecord]:
        """Every record that belongs to the step: one for each round, a block's decisions, and its items' steps."""
        own = [record for record in self.records.values() if self._step_name(record) == step]
        inside = tuple(record.key + FOR_EACH for record in own)
        return own + [
            each for each in self.records.values() if each.key.startswith(inside) and self._step_name(each) != step
        ]

    def gates(self) -> list[StepRecord]:
        """The questions that wait for an answer. That of a block's item has the item's index."""
        records = [*self._current, *self.storage.journal.gates(self.run.id)]
        asking = (each for each in records if each.status == "waiting" and each.asked not in (None, "items"))
        return [record for record in asking if record.leg == self.run.leg]

    def load(self, ref: ArtifactRef | None) -> Json:
        return self.storage.artifacts.load(ref) if ref else None

    def uri(self, ref: ArtifactRef) -> str:
        return self.storage.artifacts.uri(ref)

    def artifact(self, step: str) -> ArtifactRef | None:
        record = self.steps[step]
        return record.artifact if record.status == "succeeded" else None

    def attempt_count(self, step: str) -> int:
        return sum(self._totals[record.key][0] for record in self.rounds(step) if record.key in self._totals)

    def step(self, name: str) -> dict[str, Json]:
        record, ref = self.steps[name], self.artifact(name)
        artifact = ref and {"id": ref["id"], "uri": self.uri(ref), "schema": ref["schema"]}
        if artifact and record.files:
            artifact["files"] = self.storage.artifacts.file_paths(record.files)
        return {
            **self.run.outline[name],
            "status": record.status,
            "output": self.load(ref),
            "error": record.error,
            "attempt_count": self.attempt_count(name),
            "duration_s": round(record.duration_s, 3),
            "artifact": artifact,
            "usage": _usage(self.usage(name)),
            **({"round": record.round} if record.round and FOR_EACH not in record.key else {}),
            **record.notes,
            **({"items": record.counts} if record.counts else {}),
            **({"question": record.question} if record.question else {}),
        }

    def attempts(self, step: str, item: int | None = None) -> Iterator[dict[str, Json]]:
        """By round and item. Those of one item come in the order in which they ended."""
        found = (attempt for record in self.rounds(step) for attempt in self._attempts(record, item))
        if item is not None:
            found = (each for each in sorted(found, key=lambda each: each["time"] + each["duration_s"]))
        for attempt in found:
            for each in (attempt, *attempt["calls"]):
                each["time"] = timestamp(each["time"])
            yield attempt

    def unfinished(self, step: str) -> Iterator[dict[str, Json]]:
        """The last attempt of each item that has failed or waits."""
        record = self.steps[step]
        shown = self.storage.journal.outcomes.shown(self.run.id, record.key, self.block_of(record).outcomes_leg)
        ended = {(each.item, each.inner_items or "") for each in shown if each.state in (State.FAILED, State.WAITING)}
        for item in sorted({item for item, _ in ended}, key=lambda item: item or 0):
            lasts = {".".join(map(str, each["inner_items"])): each for each in self._attempts(record, item)}
            yield from (last for inner, last in lasts.items() if (item, inner) in ended)

    def block_of(self, record: StepRecord) -> StepRecord:
        """The outermost block with `for_each` around it, or else itself."""
        return self.records.get(record.key.partition(FOR_EACH)[0], record)

    def _attempts(self, record: StepRecord, item: int | None) -> Iterator[dict[str, Json]]:
        journal, block = self.storage.journal, self.block_of(record)
        if item is not None and block.key not in self._places:
            self._places[block.key] = journal.outcomes.places_by_item(self.run.id, block.key)
        place = None if item is None else self._places[block.key].get(item)
        items, inner = None, self._inner_steps(record)
        for attempt in journal.attempts.read(self.run.id, record.key, item, place):
            if attempt.pop("is_outcome"):
                attempt["time"] = (block.started or 0) + (block.duration_s if record is block else 0)
            if inner and not attempt["by"]:
                statuses = dict.fromkeys(inner, "succeeded") | (attempt["steps"] or {})
                attempt["steps"] = {name: status for name, status in statuses.items() if status}
            if block.items and attempt["item"] is not None and not (attempt["context"] or attempt["moved"]):
                items = items or (self.storage.artifacts.exists(block.items) and self.load(block.items)) or []
                if attempt["item"] < len(items):
                    attempt["context"] = {"item": items[attempt["item"]], "index": attempt["item"]}
            attempt["context"] = {**record.context, **attempt["context"]}
            attempt["step"], attempt["round"] = self._step_name(record), record.round
            if attempt.pop("output_in_artifact") and record.status == "succeeded":
                attempt["output"] = self.load(record.artifact)
            yield attempt

    def _inner_steps(self, block: StepRecord) -> list[str]:
        keys = ((each.key.partition(FOR_EACH), each.name) for each in self._current if each.name)
        return [name for (outer, mark, rest), name in keys if mark and outer == block.key and FOR_EACH not in rest]

    def summary(self) -> dict[str, Json]:
        """The result without its outputs, variables and steps."""
        run = self.run
        return {
            "run_id": run.id,
            "pipeline": run.pipeline,
            "store": run.store,
            "operation": run.operation,
            "preview": run.preview,
            "status": run.status,
            "success": run.status == "succeeded",
            "message": self.message,
            "total_steps": len(self.steps),
            "completed_steps": self.completed,
            "started": timestamp(run.started),
            "duration_s": round(run.duration_s, 3),
            "errors": self.errors,
            "warnings": self.warnings,
            "usage": _usage(self.usage()),
        }

    def as_dict(self) -> dict[str, Json]:
        outputs, steps = self._outputs(), {name: self.step(name) for name in self.steps}
        for holder in (outputs, outputs["variables"], *steps.values()):
            holder.update({name: held(value) for name, value in holder.items()})
        return {**self.summary(), **outputs, "steps": steps}

    def as_json(self) -> Iterator[bytes]:
        """The JSON of `as_dict`, holding one step's output at a time."""
        yield encode(self.summary())[:-1] + b',"steps":{'
        for position, name in enumerate(self.steps):
            yield b"," * bool(position) + encode(name) + b":"
            yield from encode_in_pieces(self.step(name))
        pieces = encode_in_pieces(self._outputs())
        yield b"}," + next(pieces)[1:]
        yield from pieces

    def _outputs(self) -> dict[str, Json]:
        variables = {name: self.load(ref) for name, ref in self.run.variables.items()}
        return {"output": self.load(self.run.output), "variables": variables}

    def _step_name(self, record: StepRecord) -> str | None:
        if record.name:
            return record.name
        # The keys of a block's decisions are `BLOCK:start` and `BLOCK[ROUND]:until`, and an item's own `BLOCK[].ID`.
        key = record.key
        block = key.removesuffix(":start") if key.endswith(":start") else key.rpartition("[")[0]
        return self._step_name(self.records[block]) if block in self.records else None


def no_such_step(name: str, steps: Iterable[str]) -> UsageError:
    from wf_defs.spec.templating.data import choices

    return UsageError(f'There is no step "{name}".{choices(name, steps, "The steps are")}')


def _usage(usage: Usage) -> dict[str, Json]:
    return {name: round(value, 10) if isinstance(value, float) else value for name, value in asdict(usage).items()}
