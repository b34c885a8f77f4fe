"""Settles the items that need no attempt: by their own outcomes, by people's corrections, or by any run's answers.

There is one rule. Work stands while the item's task has the same digest, the files that it touched are as it
found them, and its answer passes today's checks.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from typing import NamedTuple

from wf_defs.engine.calls.reuse import Asker
from wf_defs.engine.corrections.finding import Row
from wf_defs.engine.corrections.given import input_digests, why_not_correctable
from wf_defs.engine.items.attempts import check_output
from wf_defs.engine.items.items import BATCH, Items
from wf_defs.engine.items.leftovers import LeftoverWork
from wf_defs.engine.items.row_names import describe_item
from wf_defs.steps.base import Rejection
from wf_resources.errors import ItemError
from wf_resources.journal.outcomes import ANY_CHECKS, Outcome, Remembered, State, packed, short
from wf_resources.journal.records import Answer, Usage
from wf_resources.values import Json, decode, encode, pieces

_MOST_KNOWN = 1000

Work = tuple[int | None, int | None, int, int]
"""An outcome's `digest`, `source`, `number` and `is_reused`."""


class Passed(NamedTuple):
    """A stored answer that passes today's checks."""

    answer: Json
    difference: str | None
    """Its output as JSON, if the checks now read the reply otherwise."""


class Recall:
    def __init__(self, items: Items) -> None:
        self._items, self._setup, self._run, self._tasks = items, items.setup, items.run, items.tasks
        self._log, self._leg = items.run.storage.journal.outcomes, items.run.record.leg
        self._around = packed(items.flow.position.place)

    def begin(self) -> None:
        """Raises StepFailed if too many items cannot be rendered."""
        items, outcomes = self._items, self._items.outcomes
        unasked = [index for state in (State.FAILED, State.SKIPPED) for index in outcomes.having(state)]
        try:
            items.judge("cannot be prepared, so none was started")
            # A cascade learns from corrections, so it gets them first.
            if not self.is_measured or getattr(self._setup.step, "cascade", None):
                self.correct(outcomes.having(State.OPEN))
            self.find(outcomes.having(State.OPEN))
            if self._setup.has_past and not items.runner.shares_answers:
                LeftoverWork(items).sort_out(self._stands)
        finally:
            for index in unasked:
                self.note(index, {"error": outcomes[index]} if outcomes.states[index] == State.FAILED else None)

    @cached_property
    def is_measured(self) -> bool:
        """Whether rows may be corrected, and then are to be asked all the same."""
        return self._run.options.corrections and bool(self._setup.corrections.kept) and self._setup.is_measured

    def correct(self, indices: Iterable[int]) -> None:
        """Gives these items the corrections that hold for them. An answer that one had is kept as its `own`."""
        items, setup, corrections = self._items, self._setup, self._setup.corrections
        if not (corrections.kept and self._run.options.corrections):
            return None
        if refusal := why_not_correctable(setup.node):
            return setup.progress.warn(f"Its corrections were set aside. {refusal}")
        outputs, used, stale = {}, set(), {}
        around = items.flow.around[1] if items.flow.around else None
        inputs = input_digests((around or items.names.scope)["inputs"])
        for index, item in items.with_items(indices):
            scope = around or items.scope(index, item)
            if found := corrections.holding(Row(scope["item"], inputs, partial(setup.files_of, scope, setup.reads))):
                outputs[index] = found[0].output
                used.add(found[0].name)
            else:
                stale.update({each.name: scope for each in corrections.made_for(scope["item"])})
        if changed := [scope for name, scope in stale.items() if name not in used]:
            first = describe_item(changed[0]["index"], changed[0]["item"], setup.reads.holder.step.key)
            which = "A correction was" if around else f"The correction of item {first} was"
            which = f"{len(changed):,} corrections, the first of item {first}, were" if len(changed) > 1 else which
            setup.progress.warn(f"{which} set aside, since what the step reads has changed. The step answered anew.")
        if unfit := self.give(outputs, "person"):
            setup.progress.warn(f"Corrections that no longer fit the step were set aside, such as: {unfit[0]}")
        return None

    def find(self, indices: Iterable[int]) -> None:
        """Settles those of these items that have an answer on record, or a failure that stands."""
        items, reuse = self._items, self._setup.calls.reuse
        if self._setup.calls.is_begun:
            # Each item takes its own answer before any looks for a spare one.
            indices = [index for batch in self._batches(indices) for index in self._by_outcomes(batch)]
        if items.runner.shares_answers and (reuse.across_runs or self._setup.calls.is_begun or items.shares_one_answer):
            for batch in self._batches(indices):
                self._by_answers(batch)

    def give(self, outputs: Mapping[int, Json], by: str) -> list[str]:
        """Settles items with outputs that are not the runner's, and so are never reused as its answers.

        Returns what is wrong with those that fail the step's checks. Their items stay as they are.
        """
        items, faults = self._items, []
        for index, item in items.with_items(sorted(outputs)):
            scope = items.scope(index, item)
            try:
                output = self._run.services.secrets.mask(check_output(items.runner_at(scope), outputs[index], scope))
            except ItemError as error:
                faults.append(str(error))
            else:
                answer = {"output": output, "by": by}
                if by == "person":
                    own = items.reopen(index)
                    # A block's own output may have been made from corrections too.
                    own = items.outcomes.own.get(index, own)
                    answer["own"] = {"is_same": True} if own == {"output": output} else own
                self._settle(index, State.SUCCEEDED, answer)
                self.note(index, answer)
        return faults

    def note(self, index: int, answer: Json, digest: int | None = None, checks: int | None = None) -> None:
        """Puts on record how an item stands that has had no attempt."""
        number = self._tasks.attempts_made(index)
        given: Json = {"number": number, "checks": checks, "is_given": 1, "answer": answer and _text(answer)}
        self._run.recorder.note(Outcome(*self._whereabouts(index), digest, **given))

    def _batches(self, indices: Iterable[int]) -> Iterator[list[tuple[int, Json]]]:
        for batch in pieces(self._items.with_items(indices), BATCH):
            self._items.heed_stop()
            yield batch

    def _by_outcomes(self, batch: Sequence[tuple[int, Json]]) -> Iterator[int]:
        """Gives the items that stay open."""
        places = [self._place(index) for index, _ in batch]
        known = self._log.at(self._setup.step_id, places)
        for (index, item), place in zip(batch, places, strict=True):
            if found := known.get(place):
                self._tasks.note_attempts(index, found.outcome.number)
            if not (found and self._stands(index, item, found)):
                yield index

    def _stands(self, index: int, item: Json, found: Remembered) -> bool:
        items, outcome, made = self._items, found.outcome, decode(found.made or "{}")
        if made.get("output_in_artifact"):
            return self._take(index, self._checked(index, item, self._artifact(outcome, made)), outcome[6:10])
        if outcome.digest != short(self._tasks.question(index)):
            return False
        shown = {**made, **decode(outcome.answer or "{}")}
        if not self._setup.is_recorded:
            # A block's item is gone through in every leg. Only another worker can have done so in this one.
            if is_done := outcome.leg == self._leg and outcome.state != State.OPEN:
                self._settle(index, State(outcome.state), shown)
            return is_done
        if found.made and not ("error" in made or "waiting" in made):
            if outcome.source and items.runner.shares_answers:
                self._setup.calls.reuse.hold(outcome.source, self._asker(index))
            return self._take(index, self._read(index, item, found.made), outcome[6:10])
        if outcome.checks is not None and outcome.checks in (ANY_CHECKS, items.checks(items.scope(index, item))):
            self._settle(index, State.FAILED, shown)
            self._run.recorder.note(Outcome._make((*self._whereabouts(index), *outcome[6:])))
            return True
        if made.get("will_retry"):
            self._tasks.rejections[index] = Rejection(made["reply"], made["error"]), int(made["will_retry"])
        return False

    def _artifact(self, outcome: Outcome, made: Json) -> Json:
        """A large output is stored once, as its step's artifact."""
        record = self._items.flow.steps.record(self._setup.node)
        is_its_own = (record.fingerprint or "").startswith(self._tasks.digest)
        is_same = outcome.digest in (None, short(self._tasks.question(0)))
        if is_its_own and is_same and record.artifact and self._run.storage.artifacts.exists(record.artifact):
            return {**made, "output": self._run.steps.content(record.artifact), "files": record.files}
        return None

    def _read(self, index: int, item: Json, text: str) -> Passed | None:
        """Labels repeat, so where the item plays no part in its checks, an answer is checked once."""
        if (known := self._setup.passed_answers) is None:
            return self._checked(index, item, decode(text))
        if text not in known:
            if len(known) == _MOST_KNOWN:
                known.clear()
            known[text] = self._checked(index, item, decode(text))
        passed: Passed | None = known[text]
        return passed

    def _checked(self, index: int, item: Json, made: Json) -> Passed | None:
        if made is None:
            return None
        items, reply = self._items, made.get("reply")
        if (marks := made.get("file_marks")) and not self._setup.file_marks.stand(marks, items.flow.position.place):
            return None
        runner, stored = items.runner_at(scope := items.scope(index, item)), made.get("output", reply)
        try:
            output = runner.recall(reply, stored)
            if runner.shares_answers or not items.names.simulated:
                output = check_output(runner, output, scope)
        except ItemError:
            return None
        is_as_stored = output is stored or output == stored
        return Passed({**made, "output": output}, None if is_as_stored else _text({"output": output}))

    def _take(self, index: int, passed: Passed | None, work: Work) -> bool:
        """Makes this work the item's, where the item stands now."""
        if passed:
            self._settle(index, State.SUCCEEDED, passed.answer)
            self._run.recorder.note(Outcome(*self._whereabouts(index), *work, answer=passed.difference))
        return bool(passed)

    def _by_answers(self, batch: Sequence[tuple[int, Json]]) -> None:
        items, calls = self._items, self._setup.calls
        questions = [self._tasks.question(index) for index, _ in batch]
        # The items of a block ask one by one.
        known = {q: calls.known_candidates(q) for q in questions} if items.flow.depth else {}
        found = {question: offer for question, offer in known.items() if offer}
        answers = self._run.storage.journal.attempts.answers([q for q in dict.fromkeys(questions) if q not in found])
        for question, some in answers.items():
            found[question] = calls.candidates(question, some) if known else calls.reuse.candidates(some)
        shared, used = items.shares_one_answer, []
        for (index, item), question in zip(batch, questions, strict=True):
            if offer := found.get(question):
                accept, is_in_use = partial(self._accept, index, item, question), partial(items.has_sample, index)
                if taken := calls.reuse.take(offer, self._asker(index), accept, is_in_use, shared=shared):
                    used.append(taken.answer)
        tokens = sum(each.input_tokens + each.output_tokens for each in used)
        costs = [each.cost_usd for each in used if each.cost_usd is not None]
        calls.progress.count(Usage(reused=len(used), saved_tokens=tokens, saved_usd=sum(costs) if costs else None))

    def _accept(self, index: int, item: Json, question: str, answer: Answer) -> bool:
        marks = decode(answer.answer).get("file_marks") if self._setup.step.kind == "python" else None
        if marks and not self._setup.file_marks.are_as_left(marks):
            return False
        work = short(question), answer.id, self._tasks.attempts_made(index) + 1, 1
        return self._take(index, self._read(index, item, answer.answer), work)

    def _settle(self, index: int, state: State, answer: Json) -> None:
        self._items.settle(index, state, answer)
        self._setup.progress.recalled += 1

    def _whereabouts(self, index: int) -> tuple[int, bytes, int | None, str | None, int, int]:
        """The fields with which an outcome begins."""
        items, around = self._items, self._items.flow.position
        item, inner = (around.item, around.inner_items) if items.values is None else around.indices_of(index)
        return self._setup.step_id, self._place(index), item, inner, self._leg, items.outcomes.states[index]

    def _place(self, index: int) -> bytes:
        return self._around if self._items.values is None else self._around + self._tasks.place(index)

    def _asker(self, index: int) -> Asker:
        return Asker(
            self._setup.node.key, self._items.flow.position.place or "", self._tasks.equal_questions.number(index)
        )


def _text(answer: Json) -> str:
    return encode(answer).decode()
