"""A step's rows in one run: each item beside its answer, however far the step has come."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from wf_defs.engine.corrections.finding import Corrected, RowsOfRun, load_corrections
from wf_defs.engine.corrections.given import why_not_correctable
from wf_defs.engine.plans.plan import Node, Plan
from wf_defs.engine.runs.result import FOR_EACH, Result, no_such_step
from wf_defs.spec.merging import Merging
from wf_defs.spec.project import Project
from wf_defs.spec.shapes.quotes import as_asked
from wf_defs.spec.shapes.typed import resolved
from wf_defs.spec.steps import BlockStep, Step, inner_steps
from wf_resources.errors import UsageError, WfError
from wf_resources.journal.outcomes import Shown, State
from wf_resources.storage.corrections import Correction
from wf_resources.values import Json, decode

ANSWER, ITEM = "answer", "item"
"""What an output and an item are called that have no fields."""
_INNER_OUTPUT = re.compile(r"\{\{\s*steps\.(\w+)\.output(?:\.(\w+))?\s*\}\}")
_ROWS_LOOKED_AT = 200
_OUTCOMES_SHARED = 10_000


class RowOutcome(NamedTuple):
    status: str
    """One of succeeded, failed, waiting, skipped and not_run."""
    answer: Json = None
    error: str | None = None
    by: str | None = None
    """Who answered, if it was not the step itself."""
    own: "RowOutcome | None" = None
    """The model's, where a correction has changed it and a score has asked for it."""


def has_rows(result: Result, step: str) -> bool:
    record = result.steps[step]
    if FOR_EACH in record.key:
        return record.key.count(FOR_EACH) == 1 and record.key.partition(FOR_EACH)[0] in result.records
    if record.items:
        return True
    # Format 1 kept no list of items.
    return any(item is not None for item in result.storage.journal.outcomes.places_by_item(result.run.id, record.key))


def present_plan(root: Path, pipeline: str) -> Plan | None:
    """Plans the pipeline as its file is now, or gives None: a run can be read without it."""
    try:
        project = Project(root)
        return Plan(project.pipeline(pipeline), project.pipeline)
    except WfError:
        return None


def item_fields(item: Json) -> dict[str, Json]:
    return item if isinstance(item, dict) else {ITEM: item}


class Sheet:
    def __init__(self, root: Path, result: Result, step: str) -> None:
        if step not in result.steps:
            raise no_such_step(step, result.steps)
        if not has_rows(result, step):
            others = ", ".join(name for name in result.steps if has_rows(result, name))
            raise UsageError(
                f'Step "{step}" has no rows in run {result.run.id[:8]}: it has no `for_each`, or has not begun.'
                + f" These have: {others}." * bool(others)
            )
        self.root, self.result, self.step = root, result, step
        self._record = result.steps[step]
        self._holder = result.block_of(self._record)
        self._is_inner = self._holder is not self._record
        self._keys = [each.key for each in result.rounds(step) if each.name == step and self._is_inner]
        self.run_key = self._holder.row_key

    @cached_property
    def items(self) -> Sequence[Json]:
        if self._holder.items:
            items: Sequence[Json] = self.result.load(self._holder.items)
            return items
        attempts = self.result.storage.journal.attempts.read(self.result.run.id, self._holder.key)
        known = {each["item"]: each["context"].get("item") for each in attempts if each["item"] is not None}
        return [known.get(index) for index in range(max(known, default=-1) + 1)]

    @cached_property
    def outcomes(self) -> list[RowOutcome]:
        unknown = RowOutcome("skipped" if self._holder.status == "succeeded" else "not_run")
        outcomes, own = [unknown] * len(self.items), self._shown(self._holder.key)
        if self._is_inner:
            return self._of_inner_step(outcomes, own)
        shared: dict[tuple[int, str | None], RowOutcome] = {}
        for index, _, state, text in own:
            if (outcome := shared.get((state, text))) is None:
                outcome = _outcome(state, text)
                if len(shared) < _OUTCOMES_SHARED:
                    shared[state, text] = outcome
            outcomes[index or 0] = outcome
        return outcomes

    def __iter__(self) -> Iterator[tuple[Json, RowOutcome]]:
        return zip(self.items, self.outcomes, strict=True)

    @cached_property
    def node(self) -> Node | None:
        """The step as its file has it now."""
        plan = present_plan(self.root, self.result.run.pipeline)
        return next((each for each in plan.every_node() if each.name == self.step), None) if plan else None

    @cached_property
    def key(self) -> str | None:
        """What later runs will know a row by."""
        around = [each.step for each in self.node.with_blocks() if each.step.for_each is not None] if self.node else []
        return around[-1].key if around else self.run_key

    @cached_property
    def merge(self) -> bool | str:
        """The step's `merge` in that run. A run of format 1 or 2 did not note it, so the file must do."""
        if self._record.merge is None and not self._is_inner and self.node:
            return self.node.step.merge
        return self._record.merge or False

    @cached_property
    def item_columns(self) -> list[str]:
        return list({name: None for item in islice(self.items, _ROWS_LOOKED_AT) for name in item_fields(item)})

    @cached_property
    def answer_columns(self) -> list[str]:
        answers = (each.answer for each in self.outcomes if each.status == "succeeded" and each.answer is not None)
        seen = {name: None for answer in islice(answers, _ROWS_LOOKED_AT) for name in self.answer_fields(answer)}
        declared = self.schema.get("properties", {}) if self.schema else {}
        if not seen.keys() <= declared.keys():
            declared = {}  # The run had another shape.
        return list({**declared, **seen} or self.answer_fields(None))

    @cached_property
    def schema(self) -> Json:
        """The shape of its answers, as far as the file tells."""
        return self.node and _schema_of(self.node.step)

    @property
    def own_schema(self) -> Json:
        return self.node and self.node.step.json_schema

    def answer_fields(self, answer: Json) -> dict[str, Json]:
        return answer if isinstance(answer, dict) else {self.merge if isinstance(self.merge, str) else ANSWER: answer}

    def typed_fields(self, answer: Json) -> dict[str, Json]:
        """An answer as people read, search and correct it: each quote is its text alone."""
        return {} if answer is None else self.answer_fields(as_asked(answer, self.own_schema))

    def row(self, item: Json, outcome: RowOutcome) -> dict[str, Json]:
        """The item with its answer laid over it, as `merge` does."""
        if outcome.status == "succeeded":
            merging = Merging(self.merge or True, self._record.clears_error)
            answer = outcome.answer if isinstance(self.merge, str) else self.answer_fields(outcome.answer)
            return merging.row(item, answer)
        return {**item_fields(item), "_error": outcome.error} if outcome.status == "failed" else item_fields(item)

    def kept(self) -> Corrected:
        """The step's corrections as they stand now."""
        if not self.node or why_not_correctable(self.node):
            return Corrected([], None)
        return load_corrections(self.root, self.result.storage, self.result.run.pipeline, self.node)

    def holding(self, kept: Corrected) -> dict[int, list[Correction]]:
        """Gives the corrections that hold for each row, the newest first."""
        return self.given.holding(kept, self.items) if kept.kept else {}

    def present_answer(self, index: int) -> Json:
        """The answer that a new correction starts from: the row's correction as it stands now, or else the model's."""
        holding, outcome = self.kept().holding(self.given.row(index, self.items[index])), self.outcomes[index]
        return holding[0].output if holding else (outcome.own or outcome).answer

    def corrections(self) -> dict[int, Json]:
        """People's answers as they stand now, by index."""
        return {index: each[0].output for index, each in self.holding(self.kept()).items()}

    @cached_property
    def given(self) -> RowsOfRun:
        assert self.node
        return RowsOfRun(self.root, self.result.storage, self.result.run, self._holder, self.node)

    @cached_property
    def retried(self) -> set[int]:
        """The rows that took another attempt, or whose request was sent again."""
        attempts, run = self.result.storage.journal.attempts, self.result.run
        keys = self._keys or [key for key in self.result.records if key.partition(FOR_EACH)[0] == self._record.key]
        return {index for key in keys for index in attempts.retried(run.id, key)}

    def _shown(self, key: str) -> list[Shown]:
        shown = self.result.storage.journal.outcomes.shown(self.result.run.id, key, self._holder.outcomes_leg)
        count = len(self.items)
        return [each for each in shown if each.item is not None and each.item < count]

    def _of_inner_step(self, outcomes: list[RowOutcome], of_block: list[Shown]) -> list[RowOutcome]:
        """Its last round stands for an item. Where it has a `for_each` of its own, the answer is a list."""
        for key in self._keys:
            lists: defaultdict[int, dict[int, RowOutcome]] = defaultdict(dict)
            for index, inner, state, text in self._shown(key):
                if inner is None:
                    outcomes[index or 0] = _outcome(state, text)
                else:
                    lists[index or 0][int(inner)] = _outcome(state, text)
            for index, parts in lists.items():
                error = next((each.error for each in parts.values() if each.error), None)
                outcomes[index] = RowOutcome("succeeded", [parts[number].answer for number in sorted(parts)], error)
        # The block's own outcome tells of the steps that did no work, and of those whose items failed them.
        for index, _, state, text in of_block:
            if (statuses := decode(text or "{}").get("steps") or {}).get(self.step, "succeeded") != "succeeded":
                known, status = outcomes[index or 0], statuses[self.step] or "not_run"
                error = known.error or _outcome(state, text).error if status in ("failed", "waiting") else None
                outcomes[index or 0] = RowOutcome(status, error=error)
        return outcomes


def _schema_of(step: Step) -> Json:
    """A block with no shape has that of what it gives."""
    if step.json_schema or not isinstance(step, BlockStep):
        if not step.json_schema and isinstance(template := getattr(step, "template", None), dict):
            return {"properties": {name: {} for name in template}}
        return step.json_schema
    inner = {each.id: each for each in inner_steps(step)}
    if "output" not in step.model_fields_set:
        last = list(inner.values())[-1:]
        return _schema_of(last[0]) if last and last[0].for_each is None else None

    def of_template(template: Json) -> Json:
        named = _INNER_OUTPUT.fullmatch(template) if isinstance(template, str) else None
        if not (named and named[1] in inner and inner[named[1]].for_each is None):
            return {"properties": {n: of_template(t) for n, t in template.items()}} if type(template) is dict else {}
        schema = _schema_of(inner[named[1]]) or {}
        return resolved(schema.get("properties", {}).get(named[2]), schema) if named[2] else schema

    return of_template(step.output) or None


def _outcome(state: int, text: str | None) -> RowOutcome:
    stored = decode(text or "{}")
    if state == State.SUCCEEDED:
        by, own = stored.get("by"), stored.get("own") or {}
        status = "succeeded" if "output" in own else "failed" if "error" in own else None
        model = RowOutcome(status, own.get("output"), own.get("error")) if status else None
        return RowOutcome("succeeded", stored.get("output", stored.get("reply")), by=by, own=model)
    error = None if state == State.SKIPPED else stored.get("waiting") or stored.get("error")
    return RowOutcome(State(state).status, error=error)
