"""All that the page can ask about one run, as it stood at one moment."""

import contextlib
import time
from collections.abc import Iterator
from dataclasses import asdict
from functools import cached_property
from pathlib import Path

from wf_defs.engine.plans.plan import Plan
from wf_defs.engine.runs.result import FOR_EACH, Result
from wf_defs.page import graph
from wf_defs.page.conversation import conversation
from wf_defs.page.table import Table, score_shown
from wf_defs.page.texts import abridged
from wf_defs.page.timeline import Span, Timeline
from wf_defs.review.diff import diff
from wf_defs.review.scores import run_figures, scores
from wf_defs.review.sheet import Sheet, has_rows, present_plan
from wf_defs.review.trials import EVERY_ROW
from wf_defs.spec.steps import ScoreStep
from wf_resources.errors import StorageError, UsageError
from wf_resources.journal.records import ArtifactRef, StepRecord
from wf_resources.journal.times import timestamp
from wf_resources.learning.texts import shared_start
from wf_resources.scoring import Rules
from wf_resources.values import Json, shortened

_MOST_OF_A_VALUE = 10_000
_MOST_OF_A_SUMMARY = 400
_MOST_GATES = 20


class RunView:
    def __init__(self, root: Path, result: Result) -> None:
        self._root, self.result, self._run = root, result, result.run
        self._tables: dict[str, Table] = {}

    @cached_property
    def line(self) -> dict[str, Json]:
        """The run's line in the list of runs."""
        run, options = self._run, self._run.options
        rows = [sum(record.counts.values()) for record in self.result.steps.values() if record.items]
        size = options.get("limit") or options.get("sample")
        return {
            "id": run.id,
            "pipeline": run.pipeline,
            "status": run.status,
            "preview": run.preview,
            "started": timestamp(run.started),
            "duration_s": run.duration_s + (time.time() - run.leg_started if run.status == "running" else 0),
            "rows": max(rows, default=None) or None,
            "sample": None if size == EVERY_ROW else size,
            "set": {name: abridged(value, _MOST_OF_A_SUMMARY) for name, value in options.get("overrides", {}).items()},
            **next(run_figures(self.result.storage, [run])),
        }

    @cached_property
    def summary(self) -> dict[str, Json]:
        result, gates = self.result, self.result.gates()
        return {
            **self.line,
            "leg": self._run.leg,
            "description": self._plan and self._plan.pipeline.description,
            "usage": asdict(result.usage()),
            "errors": result.errors,
            "warnings": result.warnings,
            "steps": [self._step(name) for name in result.steps],
            "gates": [self._gate(gate) for gate in gates[:_MOST_GATES]],
            "gate_count": len(gates),
        }

    @cached_property
    def overview(self) -> dict[str, Json]:
        result, spans, failures = self.result, self._spans, self._failures
        timeline = Timeline(spans)
        # The run keeps only inputs that differ from their defaults, and a step's context all of its pipeline's.
        contexts = (record.context for name, record in result.steps.items() if not self._run.outline[name]["inside"])
        inputs = next((each["inputs"] for each in contexts if each.get("inputs")), None)
        return {
            "graph": {**asdict(graph.lay_out(graph.waits_of(self._run.outline))), "box_height": graph.BOX_HEIGHT},
            "lanes": {
                name: {
                    "bars": timeline.bars(name),
                    "failures": timeline.places(failures[name]),
                    "busy_s": timeline.busy_s(name),
                }
                for name in result.steps
            },
            "pauses": timeline.pauses,
            "inputs": inputs and abridged(inputs, _MOST_OF_A_VALUE),
            "output": self._value(self._run.output, _MOST_OF_A_VALUE),
        }

    def step(self, name: str) -> dict[str, Json]:
        """Gives the conversation and output of a step that has no rows."""
        if name not in self.result.steps:
            raise UsageError(f'This run has no step "{name}".')
        if score := next((each for each in scores(self.result) if each.step == name and each.figures["count"]), None):
            with contextlib.suppress(StorageError):
                for step in (each["name"] for each in self.summary["steps"] if each["has_rows"]):
                    if self.table(step).scored == score.rules:
                        return {"talk": [], "score": score_shown(score.figures), "of": step}
        is_nested = FOR_EACH in self.result.steps[name].key
        talk = [] if is_nested else conversation(self.result, name, None)
        has_output = any(turn["role"] == "output" for entry in talk[-1:] for turn in entry["turns"])
        return {"talk": talk, "output": None if has_output else self._value(self.result.artifact(name))}

    def table(self, step: str) -> Table:
        if step not in self._tables:
            self._tables[step] = Table(Sheet(self._root, self.result, step), self._scored)
        return self._tables[step]

    def changes(self, step: str, other: "RunView", start: int, size: int) -> dict[str, Json]:
        """Gives a page of the rows that changed from the other run to this one."""
        old, new = other.table(step), self.table(step)
        found = diff(old.sheet, new.sheet)
        shown = found.changed[start : start + size]
        pair = next(iter(found.changed), (0, 0))
        before, after = old.rows([index for index, _ in shown], 2000), new.rows([index for _, index in shown], 2000)
        return {
            **found._asdict(),
            "changed": len(found.changed),
            "from": start,
            "differences": _differences(
                *(view._making(step, at) for view, at in zip((other, self), pair, strict=True))
            ),
            "columns": [old.columns(), new.columns()],
            "pairs": list(zip(before, after, strict=True)),
        }

    def _making(self, step: str, item: int) -> Iterator[dict[str, Json]]:
        """How the run came to a row's answer: by its overrides and inputs, its model, and then its prompt."""
        options = self._run.options
        yield {**options.get("overrides", {}), **options.get("inputs", {})}
        first = next(iter(conversation(self.result, step, item)), {})
        yield {"model": first.get("model")}
        asked = [turn for turn in first.get("turns", ()) if turn["role"] in ("system", "user")]
        yield {{"user": "prompt"}.get(turn["role"], "system"): turn["text"] for turn in asked}
        yield {"examples": sum(turn["role"] == "user" for turn in asked) - 1}

    @cached_property
    def _plan(self) -> Plan | None:
        return present_plan(self._root, self._run.pipeline)

    @cached_property
    def _scored(self) -> list[Rules]:
        """Until its score step has run, the file says what it will compare."""
        if self._run.preview:
            return []
        steps = self._plan.steps.values() if self._plan else ()
        written = [step.score for step in steps if isinstance(step, ScoreStep)]
        return [each.rules for each in scores(self.result)] or [Rules(**each.model_dump()) for each in written]

    def _step(self, name: str) -> dict[str, Json]:
        record, outline = self.result.steps[name], self._run.outline[name]
        return {
            "name": name,
            "about": ": ".join(filter(None, (outline["name"] != name and outline["name"], outline["description"]))),
            "kind": outline["kind"],
            "inside": outline["inside"],
            "status": record.status,
            "note": self.result.notes.get(name),
            "has_rows": has_rows(self.result, name),
            "rows": sum(record.counts.values()) or None,
            "unended": self._is_unended(record),
            "waits_for": record.waits_for if not record.asked else None,
            "usage": asdict(self.result.usage(name)),
        }

    def _is_unended(self, record: StepRecord) -> bool:
        """It still works, or its process died, so its record has no duration."""
        return bool(record.started and not record.duration_s and record.status in ("running", "failed"))

    def _gate(self, gate: StepRecord) -> dict[str, Json]:
        question = abridged(gate.question or "")
        drafts = [(name, text) for name, text in self._drafts(gate) if text and text not in question]
        return {"step": gate.name, "item": gate.item, "question": question, "drafts": drafts}

    def _drafts(self, gate: StepRecord) -> Iterator[tuple[str, str | None]]:
        """What the steps before a gate have made: that is what it asks about."""
        result, outline = self.result, self._run.outline[gate.name or ""]
        if gate.item is not None and (block := result.records.get(gate.key.partition(FOR_EACH)[0])) and block.items:
            yield f"item {gate.item}", abridged(result.load(block.items)[gate.item])
        for name in outline["after"]:
            if gate.item is None:
                yield name, self._value(result.artifact(name))
            elif name != outline["inside"]:
                outputs = [each["output"] for each in result.attempts(name, gate.item) if each["output"] is not None]
                yield name, abridged(outputs[-1]) if outputs else None

    def _value(self, ref: ArtifactRef | None, *most: int) -> str | None:
        try:
            return None if (value := self.result.load(ref)) is None else abridged(value, *most)
        except StorageError:
            return "Its artifact is missing or cannot be read."

    @cached_property
    def _times(self) -> dict[str, list[tuple[float, float, str | None]]]:
        log = self.result.storage.journal.attempts
        return {
            name: [each for record in self.result.rounds(name) for each in log.times(self._run.id, record.key)]
            for name in self.result.steps
        }

    @property
    def _failures(self) -> dict[str, list[float]]:
        return {
            name: [start + max(took, 0) for start, took, failure in own if failure and failure != "Waiting"]
            for name, own in self._times.items()
        }

    @property
    def _spans(self) -> dict[str, list[Span]]:
        spans = {name: [(start, start + max(took, 0)) for start, took, _ in own] for name, own in self._times.items()}
        last = max((end for own in spans.values() for _, end in own), default=0)
        until = time.time() if self._run.status == "running" else last
        for name, own in spans.items():
            for record in self.result.rounds(name):
                if record.started:
                    end = until if self._is_unended(record) else record.started + record.duration_s
                    own.append((record.started, max(end, record.started)))
        # A resume replaces a block's own times, but not those of the attempts inside it.
        for name, step in reversed(self._run.outline.items()):
            if step["inside"]:
                spans[step["inside"]] += spans[name]
        return spans


def _differences(old: Iterator[dict[str, Json]], new: Iterator[dict[str, Json]]) -> list[str]:
    """Names two runs by the first thing in which they differ."""
    for pair in zip(old, new, strict=True):
        names = [name for name in {**pair[0], **pair[1]} if pair[0].get(name) != pair[1].get(name)]
        # A reused answer may not tell its model.
        if names and all(each.get(name, "") is not None for each in pair for name in names):
            texts = [[shortened(each.get(name, "as in the file"), 10_000) for name in names] for each in pair]
            # Two prompts often begin alike.
            starts = [max(len(shared_start(list(both))) - 30, 0) for both in zip(*texts, strict=True)]
            return [
                ", ".join(
                    f"{n}: {'…' * bool(s)}{shortened(t[s:], 80)}" for n, t, s in zip(names, own, starts, strict=True)
                )
                for own in texts
            ]
    return ["", ""]
