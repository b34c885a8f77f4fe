"""A step's items: the task that each is rendered to, and how each stands. A step without `for_each` has one item."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import repeat, tee
from typing import Any

from wf_defs.engine.items.outcomes import Outcomes, judge_failures, output_rows
from wf_defs.engine.items.picking import is_taken, pick_items
from wf_defs.engine.items.row_names import row_id
from wf_defs.engine.items.tasks import Tasks
from wf_defs.engine.steps.endings import InputMisfit, StepFailed, Stop, Waiting
from wf_defs.engine.steps.scope import Names
from wf_defs.engine.steps.setup import StepSetup
from wf_defs.spec.steps import StoreStep
from wf_defs.spec.templates import evaluate
from wf_defs.spec.templating.placeholder import Placeholder
from wf_defs.spec.templating.references import Template, path_of, references
from wf_defs.steps.base import Scope, StepRunner
from wf_resources.errors import BadReply, ItemError, TemplateError
from wf_resources.journal.outcomes import State, short
from wf_resources.journal.records import Position
from wf_resources.values import Json, digest, digest_large, elements_at

BATCH = 1000
"""So many items are dealt with between two looks at whether the run goes on."""


class Items:
    def __init__(self, setup: StepSetup, names: Names, runner: StepRunner[Any]) -> None:
        self.setup, self.names, self.runner, self.flow, self.run = setup, names, runner, names.flow, names.flow.run
        self._step, self._progress = setup.step, setup.progress
        self.picked = pick_items(setup, names)
        self.values = self.picked.values if self.picked else None
        """None unless the step has `for_each`."""
        self.count = 1 if self.values is None else len(self.values)
        self.tasks = Tasks()
        self.outcomes = Outcomes(self.count, None if self.run.options.preview else setup.scratch)
        self.stop = Stop(self.flow.stop)
        self.failed_checks: dict[int, str] = {}
        """For each item that failed one of the step's checks: `input_shape`, `shape`, `expect_1` and so on."""
        self.input_error: str | None = None
        self.were_attempted = False
        self._progress.total = None if self.values is None else self.count

    @property
    def shares_one_answer(self) -> bool:
        # Made-up inputs are all alike, where the real ones will differ.
        runner = self.runner
        return runner.shares_answers and runner.is_deterministic and self._step.reuse and not self.names.simulated

    def prepare(self) -> None:
        """Renders every task, and keeps only its digest: a million prompts are cheaper to render twice than to hold."""
        step, names, salt = self._step, self.names, self._salt()
        may_be_long = self.runner.streams or (self.values is None and not self.flow.depth)
        name = digest_large if may_be_long else digest
        if not names.input_varies:
            self._check_input(names.scope)
        for index, item in enumerate([None] if self.values is None else self.values):
            if index % BATCH == 0:
                self.heed_stop()
            question = identity = ""
            try:
                scope = self.scope(index, item)
                if self.values is not None and not is_taken(self.setup, names, scope):
                    self.settle(index, State.SKIPPED)
                else:
                    identity = "" if self.values is None else row_id(item, step.key)
                    if names.input_varies:
                        self._check_input(scope)
                    self.setup.merging.check(item)
                    runner = self.runner_at(scope)
                    asked = runner.question(runner.prepare(scope))
                    question = name([salt, asked] if salt else asked)
            except ItemError as error:
                self.settle(index, State.FAILED, {"error": str(error), "check": getattr(error, "check", None)})
            self.tasks.add(question, identity or ("" if self.values is None else row_id(item, None)))
        self.tasks.close()
        if step.key and self.tasks.equal_rows.numbers and not names.simulated:
            self._progress.warn(f'Several rows have the same "{step.key}", so its `key` does not tell them apart.')

    def settle(self, index: int, state: State, answer: Json = None) -> None:
        """`answer` has the form of an attempt's: an `output`, or why there is none."""
        answer = answer or {}
        reason = answer.get("error") or answer.get("waiting")
        value = self.run.services.secrets.mask_text(reason) if reason else answer.get("output")
        self.outcomes.settle(index, state, value)
        if state == State.FAILED and answer.get("check"):
            self.failed_checks[index] = answer["check"]
        if answer.get("files"):
            self.outcomes.files[index] = answer["files"]
        if "own" in answer:
            self.outcomes.own[index] = answer["own"]
        self.outcomes.failed_parts += answer.get("failed_parts", 0)
        if self.setup.inner and state != State.SKIPPED and "by" not in answer and ("steps" in answer or not reason):
            self.outcomes.note_steps(answer.get("steps") or {})
        self._progress.done += 1
        self._progress.failed += state == State.FAILED
        self._progress.paused += state == State.WAITING

    def reopen(self, index: int) -> Json:
        """Takes an item's outcome back, and gives it as its `output` or `error`. One that had none gives neither."""
        state, value = self.outcomes.states[index], self.outcomes[index]
        self.outcomes.settle(index, State.OPEN)
        self.failed_checks.pop(index, None)
        self._progress.done -= state != State.OPEN
        self._progress.failed -= state == State.FAILED
        return {"output": value} if state == State.SUCCEEDED else {"error": value} if state == State.FAILED else {}

    def output(self) -> Json:
        """Raises StepFailed, or Waiting."""
        step, outcomes = self._step, self.outcomes
        if waiting := outcomes.counts[State.WAITING]:
            # One item's failure does not keep the others from their answers.
            try:
                self._warn(self.judge("failed"))
            except StepFailed as error:
                self._warn(f"The step will fail once the other items are done, unless it has `tolerate`. {error}")
            first = outcomes[next(outcomes.having(State.WAITING))]
            raise Waiting(first if self.values is None or waiting == 1 else f"{first} (and {waiting - 1:,} more)")
        self._warn(self.judge("failed"))
        if self.run.options.preview:
            self._note_simulation()
        if self.values is None:
            return outcomes[0]
        rows = output_rows(self.setup.merging, self.values, outcomes)
        # Items that are written in the file have not been masked yet.
        is_written_out = isinstance(step.for_each, list)
        return self.setup.collect(map(self.run.services.secrets.mask, rows) if is_written_out else rows)

    def files(self) -> dict[str, Json]:
        kept = self.outcomes.files
        if self._was_simulated:
            return dict.fromkeys(self._step.files, Placeholder())
        if self.values is None:
            return kept.get(0, {})
        return {name: [kept.get(index, {}).get(name) for index in range(self.count)] for name in self._step.files}

    def judge(self, what: str) -> str | None:
        return judge_failures(self._step, self.values, self.outcomes, what)

    def checks(self, scope: Scope) -> int:
        """Names what a failure was held to. With other checks, or other values behind them, it may pass."""
        step, shape = self._step, self.runner_at(scope).context.shape
        rules = [step.parse, shape and shape.schema, step.expect, step.merge is True, step.retries, step.timeout]
        own = [_value(path, scope) for path, varies in self._paths_behind_expect.items() if varies]
        return short(digest_large([rules, own, self._shared_behind_expect]))

    def position(self, index: int) -> Position:
        if self.values is None:
            return self.flow.position
        return self.flow.position.within(index, self.tasks.row_id(index), self.tasks.equal_rows.number(index))

    def has_task(self, place: str) -> bool:
        """Whether one of the step's tasks is at this place, for this item of its block or for another."""
        own, depth = self.flow.position.place or "", self.flow.depth
        parts = place.split("/")
        if "/".join(parts[:depth]) != own:
            return self.flow.has_item("/".join(parts[:depth]))
        if self.values is None or not self.tasks.is_closed:
            return True
        return len(parts) > depth and bool(parts[depth]) and self.tasks.has_row(parts[depth])

    def has_sample(self, index: int, place: str, sample: int) -> bool:
        """Whether the step still has an item that takes this sample of the question of the item at `index`."""
        if place != (self.flow.position.place or ""):
            return self.flow.has_item(place)
        return not self.tasks.is_closed or sample < self.tasks.equal_questions.first_and_count(index)[1]

    def with_items(self, indices: Iterable[int]) -> Iterator[tuple[int, Json]]:
        indices, again = tee(indices)
        return zip(indices, repeat(None) if self.values is None else elements_at(self.values, again), strict=False)

    def scope(self, index: int, item: Json) -> Scope:
        return self.names.for_item(item, self.picked.indices[index]) if self.picked else self.names.scope

    def runner_at(self, scope: Scope) -> StepRunner[Any]:
        return self.setup.reshaped(self.runner, scope) if self.setup.shape_varies else self.runner

    def heed_stop(self) -> None:
        # A block's end only reports what happened inside it.
        node = self.setup.node
        if node.role != "end" and (reason := self.flow.reason_to_stop(self.flow.time_limit(node))):
            raise reason

    @cached_property
    def _paths_behind_expect(self) -> dict[str, bool]:
        """Each with whether it may differ from item to item."""
        named = sorted({each for text in self._step.expect for each in references(Template((), text, True))})
        return {
            path_of(each): each[0] not in ("steps", "vars", "inputs", "stores") for each in named if each[0] != "output"
        }

    @cached_property
    def _shared_behind_expect(self) -> str:
        paths = (path for path, varies in self._paths_behind_expect.items() if not varies)
        return digest_large([_value(path, self.names.scope) for path in paths])

    @property
    def _was_simulated(self) -> bool:
        return self.run.options.preview and self.were_attempted and not self.runner.runs_in_preview

    def _note_simulation(self) -> None:
        # A step that does run gives a placeholder for what it cannot reach, such as a file that is yet to be made.
        is_unknown = any(isinstance(self.outcomes[i], Placeholder) for i in self.outcomes.having(State.SUCCEEDED))
        self.names.simulated |= is_unknown or self._was_simulated
        if is_unknown and self._was_simulated:
            self._warn("Its output has no shape, so later steps get a placeholder, and the estimate is partial.")

    def _warn(self, warning: str | None) -> None:
        if warning:
            self._progress.warn(warning)

    def _salt(self) -> list[Json] | None:
        """What a step that acts on the world has done holds for its own run alone, and in a block for its own item."""
        if self.runner.shares_answers:
            return None
        step = self._step
        salt: list[Json] = [self.setup.origin, step.kind, step.parse, bool(step.json_schema)]
        if isinstance(step, StoreStep) and not step.store.writes:
            salt.append(self.names.writes_to(step.store.name))
        return salt if self.flow.folder is None else [*salt, self.flow.folder]

    def _check_input(self, scope: Scope) -> None:
        if shape := self.setup.input_shape:
            value = scope["input"]
            try:
                if not self.names.simulated:
                    shape.conform(value)
            except BadReply as error:
                self.input_error = f"The input does not fit `input_schema`: {error}"
                raise InputMisfit(self.input_error) from error


def _value(path: str, scope: Scope) -> Json:
    try:
        return evaluate(path, scope)
    except TemplateError:
        return None
