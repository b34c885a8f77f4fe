"""Makes an attempt's calls: looks for each in the journal, holds it to the budget, falls back, and records it."""

import asyncio
import contextlib
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field, fields
from typing import Protocol
from weakref import WeakValueDictionary

from wf_defs.engine.calls.budget import Budget
from wf_defs.engine.calls.recorder import Recorder
from wf_defs.engine.calls.reuse import Asker, Candidates, Reuse, Taken
from wf_defs.engine.steps.progress import Progress
from wf_defs.steps.base import Attempt
from wf_defs.steps.prompting.model import Model
from wf_resources.errors import AttemptError, ItemError, ProviderUnusable, WfError
from wf_resources.journal.records import Answer, AttemptRecord, Position
from wf_resources.providers.base import Reply
from wf_resources.secrets import Secrets
from wf_resources.values import Json, decode, digest, encode

_MANY_CANDIDATES = 16
_FIGURES = ("input_tokens", "output_tokens", "cached_tokens", "cost_usd")
_REPLY_FIELDS = tuple(each.name for each in fields(Reply))

current: ContextVar["CallObserver"] = ContextVar("observer")
batching: ContextVar["Batching | None"] = ContextVar("batching", default=None)


class Batching(Protocol):
    async def reply(self, model: Model, messages: Sequence[Json], observer: "CallObserver") -> Reply:
        """What a batch has brought for this call. Raises Deferred."""


@dataclass
class StepCalls:
    """What the calls of one step share."""

    run_id: str
    key: str
    recorder: Recorder
    secrets: Secrets
    progress: Progress
    reuse: Reuse
    is_begun: bool
    """Whether the journal may hold work of this step in this run that this process does not know of."""
    may_share: bool
    """Whether equal questions at temperature 0 get one answer."""
    _faults_told: set[tuple[str, type[Exception] | None]] = field(default_factory=set)
    _many_candidates: dict[tuple[str, bool], Candidates] = field(default_factory=dict)
    _turns: WeakValueDictionary[str, asyncio.Lock] = field(default_factory=WeakValueDictionary)

    def candidates(self, question: str, answers: Sequence[Answer], only_this_run: bool = False) -> Candidates:
        """Where many items ask the same, each would otherwise read all the others' answers."""
        offer = self.reuse.candidates(answers, only_this_run=only_this_run)
        if len(offer.by_asker) >= _MANY_CANDIDATES:
            self._many_candidates[question, only_this_run] = offer
        return offer

    def known_candidates(self, question: str, only_this_run: bool = False) -> Candidates | None:
        return self._many_candidates.get((question, only_this_run))

    def turn(self, question: str) -> asyncio.Lock:
        """Those who share an answer ask one after the other, so that only the first pays."""
        return self._turns.setdefault(question, asyncio.Lock())

    def tell_of_fallback(self, model: Model, taker: Model, error: Exception | None) -> None:
        # Each item's error has its own figures, and they would crowd out all other warnings.
        if (fault := (model.provider.name, type(error) if error else None)) not in self._faults_told:
            self._faults_told.add(fault)
            why = f": {error}" if error else " earlier in this run."
            self.progress.warn(f'Provider "{taker.provider.name}" took calls that "{fault[0]}" could not serve{why}')


class CallObserver:
    """The run's side of one call, which may go to several providers before one answers."""

    __slots__ = ("_attempt", "_budget", "_progress", "is_admitted", "times_resent")

    def __init__(self, attempt: Attempt, budget: Budget, progress: Progress) -> None:
        self._attempt, self._budget, self._progress = attempt, budget, progress
        self.is_admitted, self.times_resent = False, 0

    def admit(self) -> None:
        if not self.is_admitted:
            self._budget.admit()
            self.is_admitted = True

    def count_as_paid(self) -> None:
        """For a batch's result, which no budget can hold back any more."""
        self._budget.charge(calls=1)
        self.is_admitted = True

    def used(self, input_tokens: int, cost_usd: float | None, model: str | None = None) -> None:
        attempt = self._attempt
        attempt.model = attempt.model or model
        attempt.calls += 1
        attempt.input_tokens += input_tokens
        if cost_usd is not None:
            attempt.cost_usd = (attempt.cost_usd or 0) + cost_usd

    def resent(self, cause: str) -> None:
        self.times_resent += 1
        if cause not in self._attempt.resent_for:
            self._attempt.resent_for.append(cause)

    def waiting(self, reason: str, seconds: float) -> None:
        self._progress.waiting(reason, seconds)

    def warn(self, message: str) -> None:
        self._progress.warn(message)

    def settle(self, calls: int, tokens: int, cost_usd: float | None, error: BaseException | None) -> None:
        """A call that the server turned down costs nothing. One that was cut short may have been paid for."""
        if self.is_admitted:
            was_refused = not calls and isinstance(error, WfError | None) and not isinstance(error, AttemptError)
            self._budget.charge(calls=-1 if was_refused else max(calls - 1, 0), tokens=tokens, usd=cost_usd or 0)


class StepObserver:
    """For what a runner pays for by itself, such as an agent's work or embeddings."""

    def __init__(self, progress: Progress) -> None:
        self.waiting, self.warn = progress.waiting, progress.warn

    def admit(self) -> None:
        current.get().admit()

    def used(self, input_tokens: int, cost_usd: float | None, model: str | None = None) -> None:
        current.get().used(input_tokens, cost_usd, model)

    def resent(self, cause: str) -> None:
        current.get().resent(cause)


@dataclass(slots=True)
class _Made:
    result: Json
    question: str
    source: int | None = None


@dataclass(slots=True)
class TaskCalls:
    """What the attempts at one task share."""

    step: StepCalls
    position: Position
    asker: Asker
    """Of the task's own answer."""
    budget: Budget
    is_in_use: Callable[[str, int], bool]
    """For the place and sample of a task's answer."""
    has_task: Callable[[str], bool]
    """Whether a place is that of one of the step's tasks."""
    made: dict[tuple[str, int], _Made] = field(default_factory=dict)
    """By question and sample, for a later attempt."""


class AttemptCaller:
    """The `Caller` of one attempt."""

    def __init__(self, task: TaskCalls, attempt: Attempt) -> None:
        self._task, self._step, self._attempt = task, task.step, attempt
        self._asked: Counter[str] | None = None
        self._turns = 0
        self._results: dict[str, int] = {}
        """The turn in which each text that a tool gave was put on record."""
        self._last_request: list[Json] = []
        self.own = CallObserver(attempt, task.budget, task.step.progress)
        """For an attempt that is one call, or that pays by itself."""
        self.provider: str | None = None
        self.question: str | None = None
        """What such an attempt answers, if a fallback gave the reply."""
        self.source: Answer | None = None
        """Where that fallback's reply was found."""

    async def ask(self, model: Model, messages: Sequence[Json], *, answers: Sequence[Json] | None = None) -> Reply:
        if answers is not None:
            return await self._ask_once(model, messages, answers)
        question = digest(model.question(messages))
        shared = model.is_deterministic and self._step.may_share
        sample = self._next_sample(question)
        if (question, sample) not in self._task.made:
            async with self._step.turn(question) if shared else contextlib.nullcontext():
                self._task.made[question, sample] = await self._take_turn(model, messages, sample, shared)
        reply: Reply = self._task.made[question, sample].result
        return reply

    async def use(self, name: str, request: Json, work: Callable[[], Awaitable[Json]]) -> Json:
        step, task = self._step, self._task
        question = digest([step.run_id, name, request])
        sample = self._next_sample(question)
        if made := task.made.get((question, sample)):
            return made.result
        if step.is_begun and (taken := await self._find(question, self._asker(sample), only_this_run=True)):
            result = decode(taken.answer.answer)["reply"]
        else:
            began, detail = time.time(), {"kind": "tool", "name": name, "request": request}
            try:
                result = step.secrets.mask(await work())
            except WfError as error:
                await self._record(began, detail, {"error": str(error)}, failure=type(error).__name__)
                raise
            if isinstance(result, dict) and result.get("text"):
                self._results[result["text"]] = self._turns + 1
            await self._record(began, detail, {"reply": result}, question=question, sample=sample)
        task.made[question, sample] = _Made(result, question)
        return result

    async def note(self, kind: str, name: str, request: Json, reply: Json, began: float, used: Reply | None) -> None:
        figures = {each: getattr(used, each) for each in _FIGURES} if used else {}
        if used:
            figures["model"] = self._attempt.model or name
            self._task.budget.charge(tokens=used.input_tokens + used.output_tokens, usd=used.cost_usd or 0)
        await self._record(began, {"kind": kind, "name": name, "request": request}, {"reply": reply}, **figures)

    def check_budget(self) -> None:
        self._task.budget.check(("tokens", "usd"))

    async def reject(self, replies: Sequence[Reply]) -> None:
        step, task = self._step, self._task
        for (question, sample), made in list(task.made.items()):
            if any(made.result is reply for reply in replies):
                del task.made[question, sample]
                await step.recorder.forget(
                    made.question, step.key, task.position.place, sample, step.run_id, made.source
                )

    async def reject_final_replies(self) -> None:
        """For a task that is given up. The turns that led to them stay good."""
        results = (made.result for made in self._task.made.values())
        await self.reject([reply for reply in results if isinstance(reply, Reply) and not reply.tool_calls])

    async def _ask_once(self, model: Model, messages: Sequence[Json], answers: Sequence[Json]) -> Reply:
        """The attempt's own record holds this call, and the step has looked for the model's own answer already."""
        attempt = self._attempt
        # A repair follows a reply that was found wanting, so it must not be given that reply again.
        asker = self._task.asker if attempt.rejected is None else None
        shared = model.is_deterministic and self._step.may_share
        taker, reply, taken = await self._get(model, messages, asker, self.own, shared, looks_at_first=False)
        self.provider, attempt.model = taker.provider.name, taker.name
        if taker is not model:
            self.question = digest(taker.question(answers))
        if taken:
            self.source = taken.answer
        else:
            attempt.calls, attempt.cost_usd, attempt.cached_tokens = 1, reply.cost_usd, reply.cached_tokens
            attempt.input_tokens, attempt.output_tokens = reply.input_tokens, reply.output_tokens
        return reply

    async def _take_turn(self, model: Model, messages: Sequence[Json], sample: int, shared: bool) -> _Made:
        began, observer = time.time(), CallObserver(self._attempt, self._task.budget, self._step.progress)
        try:
            taker, reply, taken = await self._get(model, messages, self._asker(sample), observer, shared)
        except BaseException as error:
            observer.settle(0, 0, None, error)
            self.own.times_resent += observer.times_resent
            raise
        question = digest(taker.question(messages))
        used: Json = {name: getattr(reply, name) for name in ("input_tokens", "output_tokens", "cost_usd")}
        used.update(sample=sample, resent=observer.times_resent)
        if taken:
            if taken.is_new:
                await self._record(began, None, None, source=taken.answer.id, **used)
            return _Made(reply, question, taken.answer.id)
        observer.settle(1, reply.input_tokens + reply.output_tokens, reply.cost_usd, None)
        # The conversation goes on from the reply as a resume would find it.
        more = self._step.secrets.mask({name: getattr(reply, name) for name in _REPLY_FIELDS})
        reply = Reply(**more)
        answer = {"reply": more.pop("text"), "more": {name: part for name, part in more.items() if part}}
        detail = {"kind": "model", "provider": taker.provider.name, **self._new_part(messages)}
        used.update(
            calls=1, model=taker.name, cached_tokens=reply.cached_tokens, failure="BadReply" if reply.flaw else None
        )
        await self._record(began, detail, answer, question=question, **used)
        return _Made(reply, question)

    async def _get(
        self,
        first: Model,
        messages: Sequence[Json],
        asker: Asker | None,
        observer: CallObserver,
        shared: bool,
        *,
        looks_at_first: bool = True,
    ) -> tuple[Model, Reply, Taken | None]:
        """Who answered, the reply, and where it was found unless it was paid for."""

        async def find(model: Model, only_this_run: bool) -> Taken | None:
            question = digest(model.question(messages))
            return asker and await self._find(question, asker, only_this_run=only_this_run, shared=shared)

        if looks_at_first and (taken := await find(first, False)):
            return first, _stored_reply(taken.answer), taken
        # What this run has had from a fallback stands. A new run gives the first provider its chance.
        for model in _fallbacks(first) if self._step.is_begun else ():
            if taken := await find(model, True):
                self._step.tell_of_fallback(first, model, None)
                return model, _stored_reply(taken.answer), taken
        model = first
        while True:
            try:
                if model is first and (batches := batching.get()):
                    return model, await batches.reply(model, messages, observer), None
                with self._step.recorder.awaiting_reply():
                    return model, await model.ask(messages, observer), None
            except (ProviderUnusable, ItemError) as error:
                if not model.fallback or isinstance(error, AttemptError):
                    raise
                self._step.tell_of_fallback(model, model.fallback, error)
                model = model.fallback
            if taken := await find(model, False):
                observer.settle(0, 0, None, None)
                observer.is_admitted = False
                return model, _stored_reply(taken.answer), taken

    async def _find(self, question: str, asker: Asker, *, only_this_run: bool, shared: bool = False) -> Taken | None:
        step, task = self._step, self._task

        def is_in_use(place: str, sample: int) -> bool:
            return task.is_in_use(place, sample) if asker is task.asker else task.has_task(place)

        offer = step.known_candidates(question, only_this_run) or step.candidates(
            question, await step.recorder.answers(question), only_this_run
        )
        return step.reuse.take(offer, asker, lambda _: True, is_in_use, shared=shared)

    def _new_part(self, messages: Sequence[Json]) -> dict[str, Json]:
        """A turn repeats the messages of the turn before it, and tools' results, which are all on record."""
        before, self._last_request = self._last_request, list(messages)
        if not before or list(messages[: len(before)]) != before:
            return {"request": messages}
        new = [
            {**each, "content": {"turn": self._results[each["content"]]}}
            if each["role"] == "tool" and each["content"] in self._results
            else each
            for each in messages[len(before) :]
        ]
        return {"after": digest(self._step.secrets.mask(before)), "request": new}

    def _asker(self, sample: int) -> Asker:
        return Asker(self._step.key, self._task.position.place or "", sample)

    def _next_sample(self, question: str) -> int:
        if self._asked is None:
            self._asked = Counter()
        self._asked[question] += 1
        return self._asked[question] - 1

    async def _record(self, began: float, detail: Json, answer: Json, **columns: Json) -> None:
        step, (item, row_id, inner_items, place) = self._step, self._task.position
        self._turns += 1
        columns.update(turn=self._turns, row_id=row_id, inner_items=inner_items, place=place)
        for name, value in {"answer": answer, "detail": detail}.items():
            columns[name] = value and encode(step.secrets.mask(value)).decode()
        record = AttemptRecord(step.run_id, step.key, item, self._attempt.number, began, time.time() - began, **columns)
        step.progress.count(record.usage)
        await step.recorder.commit(record)


def _fallbacks(model: Model) -> Iterator[Model]:
    while model.fallback:
        yield (model := model.fallback)


def _stored_reply(answer: Answer) -> Reply:
    stored = decode(answer.answer)
    more = {name: part for name, part in stored.get("more", {}).items() if name in _REPLY_FIELDS}
    more.update(input_tokens=answer.input_tokens, output_tokens=answer.output_tokens, cost_usd=answer.cost_usd)
    return Reply(stored["reply"] or "", **more)
