"""A step's rows in one run: each item beside its answer, however far the step has come."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from wf_defs.engine.runs.plan import Node, Plan
from wf_defs.engine.runs.result import FOR_EACH, Result, no_such_step
from wf_defs.engine.steps.row_names import row_id
from wf_defs.spec.merging import Merging
from wf_defs.spec.project import Project
from wf_resources.errors import ItemError, UsageError, WfError
from wf_resources.journal.outcomes import Shown, State
from wf_resources.values import Json, decode

ANSWER, ITEM = "answer", "item"
"""What an output and an item are called that have no fields."""
_ROWS_LOOKED_AT = 200
_OUTCOMES_SHARED = 10_000


class Outcome(NamedTuple):
    status: str
    """One of succeeded, failed, waiting, skipped and not_run."""
    answer: Json = None
    error: str | None = None
    by: str | None = None
    """Who answered, if it was not the step itself."""


def has_rows(result: Result, step: str) -> bool:
    record = result.steps[step]
    if FOR_EACH in record.key:
        return record.key.count(FOR_EACH) == 1 and record.key.partition(FOR_EACH)[0] in result.records
    if record.items:
        return True
    # Format 1 kept no list of items.
    return any(item is not None for item in result.storage.journal.outcomes.places_by_item(result.run.id, record.key))


def present_plan(root: Path, pipeline: str) -> Plan | None:
    """As its file is now. A run can be read without it."""
    try:
        project = Project(root)
        return Plan(project.pipeline(pipeline), project.pipeline)
    except WfError:
        return None


def item_fields(item: Json) -> dict[str, Json]:
    return item if isinstance(item, dict) else {ITEM: item}


def identity(item: Json, key: str | None) -> str:
    try:
        return row_id(item, key)
    except ItemError:
        return row_id(item, None)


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
    def outcomes(self) -> list[Outcome]:
        unknown = Outcome("skipped" if self._holder.status == "succeeded" else "not_run")
        outcomes, own = [unknown] * len(self.items), self._shown(self._holder.key)
        if self._is_inner:
            return self._of_inner_step(outcomes, own)
        shared: dict[tuple[int, str | None], Outcome] = {}
        for index, _, state, text in own:
            if (outcome := shared.get((state, text))) is None:
                outcome = _outcome(state, text)
                if len(shared) < _OUTCOMES_SHARED:
                    shared[state, text] = outcome
            outcomes[index or 0] = outcome
        return outcomes

    def part(self, span: range) -> list[Outcome]:
        return self.outcomes[span.start : span.stop]

    def __iter__(self) -> Iterator[tuple[Json, Outcome]]:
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
        """As in the run. One of format 1 or 2 did not note it, and the file must do."""
        if self._record.merge is None and not self._is_inner and self.node:
            return self.node.step.merge
        return self._record.merge or False

    @cached_property
    def item_columns(self) -> list[str]:
        return list({name: None for item in islice(self.items, _ROWS_LOOKED_AT) for name in item_fields(item)})

    @cached_property
    def answer_columns(self) -> list[str]:
        first = self.part(range(min(len(self.items), _ROWS_LOOKED_AT)))
        answers = [each.answer for each in first if each.status == "succeeded"]
        answers = answers or list(islice((o.answer for o in self.outcomes if o.status == "succeeded"), _ROWS_LOOKED_AT))
        seen = {name: None for answer in answers for name in self.answer_fields(answer)}
        schema = self.node and self.node.step.json_schema
        declared = schema.get("properties", {}) if isinstance(schema, dict) else {}
        if not seen.keys() <= declared.keys():
            declared = {}  # The run had another shape.
        return list({**declared, **seen} or self.answer_fields(None))

    def answer_fields(self, answer: Json) -> dict[str, Json]:
        return answer if isinstance(answer, dict) else {self.merge if isinstance(self.merge, str) else ANSWER: answer}

    def row(self, item: Json, outcome: Outcome) -> dict[str, Json]:
        """The item with its answer laid over it, as `merge` does."""
        if outcome.status == "succeeded":
            merging = Merging(self.merge if isinstance(self.merge, str) else True, self._record.clears_error)
            return merging.row(
                item, outcome.answer if isinstance(self.merge, str) else self.answer_fields(outcome.answer)
            )
        return {**item_fields(item), "_error": outcome.error} if outcome.status == "failed" else item_fields(item)

    def corrections(self) -> dict[int, Json]:
        """People's answers as they stand now, by index."""
        kept = self.result.storage.journal.corrections.of(self.result.run.pipeline, self.step)
        return {index: kept[each] for index, each in enumerate(self.ids) if each in kept} if kept else {}

    def id_of(self, index: int) -> str:
        return identity(self.items[index], self.key)

    @cached_property
    def ids(self) -> list[str]:
        return [identity(item, self.key) for item in self.items]

    def _shown(self, key: str) -> list[Shown]:
        shown = self.result.storage.journal.outcomes.shown(self.result.run.id, key, self._holder.outcomes_leg)
        count = len(self.items)
        return [each for each in shown if each.item is not None and each.item < count]

    def _of_inner_step(self, outcomes: list[Outcome], of_block: list[Shown]) -> list[Outcome]:
        """Its last round stands for an item. Where it has a `for_each` of its own, the answer is a list."""
        for key in self._keys:
            lists: defaultdict[int, dict[int, Outcome]] = defaultdict(dict)
            for index, inner, state, text in self._shown(key):
                if inner is None:
                    outcomes[index or 0] = _outcome(state, text)
                else:
                    lists[index or 0][int(inner)] = _outcome(state, text)
            for index, parts in lists.items():
                error = next((each.error for each in parts.values() if each.error), None)
                outcomes[index] = Outcome("succeeded", [parts[number].answer for number in sorted(parts)], error)
        # The block's own outcome tells of the steps that did no work, and of those whose items failed them.
        for index, _, state, text in of_block:
            if (statuses := decode(text or "{}").get("steps") or {}).get(self.step, "succeeded") != "succeeded":
                known, status = outcomes[index or 0], statuses[self.step] or "not_run"
                error = known.error or _outcome(state, text).error if status in ("failed", "waiting") else None
                outcomes[index or 0] = Outcome(status, error=error)
        return outcomes


def _outcome(state: int, text: str | None) -> Outcome:
    stored = decode(text or "{}")
    if state == State.SUCCEEDED:
        return Outcome("succeeded", stored.get("output", stored.get("reply")), by=stored.get("by"))
    error = None if state == State.SKIPPED else stored.get("waiting") or stored.get("error")
    return Outcome(State(state).status, error=error)
