"""Does a step's items through a vendor's batches.

The items go through their attempts as ever, pass after pass. A call whose result has come is answered with it. Any
other is deferred: it waits for its batch, or goes into the next. Repairs and expired lines need no code of their own.
"""

from __future__ import annotations

import asyncio
import tempfile
import time
from array import array
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import IO

from wf_defs.engine.calls.caller import CallObserver, batching
from wf_defs.engine.items.attempts import doing
from wf_defs.engine.items.window import Crew, Window
from wf_defs.engine.steps.endings import Deferred, StepFailed, Waiting
from wf_defs.steps.base import Attempt
from wf_defs.steps.prompting.model import Model
from wf_resources.errors import BudgetSpent, ProviderUnusable
from wf_resources.journal.batches import Batch
from wf_resources.journal.outcomes import State
from wf_resources.providers.base import Reply
from wf_resources.providers.batches.courier import Courier, SendAgain, quirks_of
from wf_resources.providers.batches.sizing import NO_ROOM, latest_refusals, most_lines
from wf_resources.providers.hosted.provider import HostedProvider
from wf_resources.providers.hosted.quirks import Quirk
from wf_resources.values import Json, digest

_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.2, 60.0
_FIRST_WAIT_FOR_ROOM_S, _LONGEST_WAIT_FOR_ROOM_S = 1.0, 24 * 3600
_MOST_FRUITLESS_ROUNDS = 4
_DROPPED_AT_ONCE = 2000
_TRIAL_OF_REPAIRS = 50


class BatchCrew(Crew):
    """With a `direct` crew it makes no batch, and only keeps that crew from sending what is in one already."""

    def __init__(self, provider: HostedProvider, direct: Crew | None) -> None:
        self._provider, self._direct = provider, direct

    async def do(self, window: Window, indices: Sequence[int]) -> None:
        if indices:
            await _Passes(window, self._provider, self._direct).go(indices)


class _Passes:
    def __init__(self, window: Window, provider: HostedProvider, direct: Crew | None) -> None:
        self._window, self._direct, self._provider = window, direct, provider
        self._items, self._run = items, run = window.items, window.items.run
        self._log, self._progress, self._budget = run.storage.journal.batches, items.setup.progress, window.budget
        self._key = items.setup.node.key

        def is_alive(run_id: str) -> bool:
            return run_id != run.id and run.storage.journal.locks.is_held(run_id)

        self._courier = run.services.keep(("courier", provider.name), lambda: Courier(provider, self._log, is_alive))
        self._awaited: dict[str, Batch] = {}
        self._known: dict[str, Batch | None] = {}
        self._taken: dict[int, list[tuple[str, str]]] = {}
        """By item, the lines whose results it has had. They are dropped once its attempts are on record."""
        self._unsent = array("I")
        self._quirks: list[Quirk] = []
        self._sent_again: Counter[str] = Counter()
        self._draft: _Draft | None = None
        """Set during the pass that writes lines."""
        self._writing = asyncio.Lock()
        self._held_back: BudgetSpent | bool = False
        self._is_crowded = False
        self._is_one_at_a_time = False
        """Once the queue has been full, a batch goes only in place of one that has ended."""
        self._refusal: ProviderUnusable | None = None
        self._began = time.time()

    async def go(self, indices: Sequence[int]) -> None:
        items, fruitless = self._items, 0
        for batch in self._own_batches():
            if batch.state == "ended" and batch.files:
                await self._courier.follow(batch.id)
        while True:
            before = items.outcomes.counts[State.OPEN], len(self._quirks), items.setup.progress.usage.calls
            unsent = await self._collect(indices)
            if self._refusal:
                raise self._refusal
            if not (indices := self._open(indices)):
                return
            if self._direct:
                await self._direct.do(self._window, unsent)
            elif unsent and not (self._is_crowded and self._awaited):
                await self._submit(self._worth_sending(unsent))
            if not (indices := self._open(indices)):
                return
            if not self._awaited and isinstance(self._held_back, BudgetSpent):
                raise self._held_back
            has_ended = await self._wait()
            has_gained = before != (items.outcomes.counts[State.OPEN], len(self._quirks), self._progress.usage.calls)
            fruitless = 0 if has_gained or not has_ended else fruitless + 1
            if fruitless > _MOST_FRUITLESS_ROUNDS:
                cause = next(iter(self._sent_again), "it did not take them")
                raise ProviderUnusable(
                    f'Provider "{self._provider.name}" answered no line of {fruitless} batches in a row ({cause}). '
                    "Resume the run later, or remove `batch` from the step."
                )

    async def reply(self, model: Model, messages: Sequence[Json], observer: CallObserver) -> Reply:
        """In place of a direct call. Raises Deferred."""
        task = doing.get()
        name = f"{digest(model.question(messages))}-{task.calls.asker.sample}"
        if self._draft:
            await self._write(name, model, messages)
            raise Deferred
        taken = self._taken.setdefault(task.ref.at, [])
        for line in self._log.lines(name):
            batch = self._batch(line.batch)
            is_usable = batch and (batch.run_id == self._run.id or task.calls.step.reuse.across_runs)
            if not (batch and is_usable) or (name, line.batch) in taken:
                continue
            if line.result is None or batch.state != "ended":
                self._await(batch)
                raise Deferred
            taken.append((name, line.batch))
            # What an earlier leg has learnt is known only from the batches that it made.
            self._quirks += [quirk for quirk in quirks_of(batch) if quirk not in self._quirks]
            try:
                reply = self._courier.reply(batch, line.result, await model.request(messages))
            except ProviderUnusable as refusal:
                if model.fallback:
                    raise
                # The step stops once all results are taken. A refusal that stayed on record would stop each resume.
                self._refusal = refusal
            except SendAgain as again:
                observer.resent(again.cause)
                self._sent_again[again.cause] += 1
                if again.quirk and again.quirk not in self._quirks:
                    self._quirks.append(again.quirk)
                    if again.quirk.warning:
                        self._progress.warn(f'Provider "{self._provider.name}" {again.quirk.warning}')
            else:
                reply.cost_usd = model.pricing.cost(reply, observer, in_batch=True)
                observer.count_as_paid()
                return await model.finished(reply, messages, observer)
        self._unsent.append(task.ref.at)
        raise Deferred

    async def _collect(self, indices: Sequence[int]) -> list[int]:
        """Finishes the items whose results have come, and returns those that are in no batch."""
        self._known.clear()
        self._awaited.clear()
        self._sent_again.clear()
        self._unsent = array("I")
        if not self._log.has_lines():
            return list(indices)
        for start in range(0, len(indices), _DROPPED_AT_ONCE):
            try:
                await self._pass(self._open(indices[start : start + _DROPPED_AT_ONCE]))
            except BaseException:
                # An item that is still open may have had its result, and no record of it yet.
                self._taken = {index: lines for index, lines in self._taken.items() if not self._open([index])}
                raise
            finally:
                self._log.drop_lines(line for lines in self._taken.values() for line in lines)
                self._taken.clear()
        # This finds where each repair stands, and the answer of any line that another run took meanwhile.
        await asyncio.to_thread(self._window.recall.find, self._open(indices))
        return self._open(sorted(self._unsent))

    def _worth_sending(self, unsent: list[int]) -> list[int]:
        """Where nearly every reply was bad, a few repairs show whether the others are worth their price."""
        counts, repairs = self._items.outcomes.counts, len(self._items.tasks.rejections)
        is_doubtful = repairs > 4 * _TRIAL_OF_REPAIRS and counts[State.SUCCEEDED] < _TRIAL_OF_REPAIRS / 5
        return unsent[:_TRIAL_OF_REPAIRS] if is_doubtful and counts[State.FAILED] < _TRIAL_OF_REPAIRS else unsent

    async def _submit(self, indices: Sequence[int]) -> None:
        self._held_back, self._is_crowded = False, False
        history = self._own_batches()
        await self._wait_for_room(history)
        self._most_lines = most_lines(history, self._courier.api.most_lines)
        self._is_one_at_a_time = any(batch.ending in NO_ROOM for batch in history)
        self._draft = self._new_draft()
        try:
            await self._pass(indices)
            await self._send_draft()
        finally:
            self._draft.lines.close()
            self._budget.release(self._draft.batch.id)
            self._draft = None

    async def _wait_for_room(self, history: Sequence[Batch]) -> None:
        refused = [batch for batch in latest_refusals(history) if batch.time >= self._began]
        if not refused or self._awaited:
            return
        is_detached = self._run.record.collector == "person"
        patience = self._provider.settings.patience if is_detached else _LONGEST_WAIT_FOR_ROOM_S
        if refused[0].ending == "crowded" and (waited := time.time() - refused[-1].time) > patience:
            raise ProviderUnusable(
                f'Provider "{self._provider.name}" has had no room in its queue of batches for {waited:.0f} s. '
                "Resume the run later, or remove `batch` from the step."
            )
        await self._sleep(min(_FIRST_WAIT_FOR_ROOM_S * 2 ** min(len(refused) - 1, 10), _LONGEST_PAUSE_S))

    async def _pass(self, indices: Sequence[int]) -> None:
        token = batching.set(self)
        try:
            await Crew().do(self._window, indices)
        finally:
            batching.reset(token)

    async def _write(self, name: str, model: Model, messages: Sequence[Json]) -> None:
        task, estimate = doing.get(), Attempt({}, "")
        async with self._writing:
            if self._held_back:
                return
            line = self._courier.line(name, await model.request(messages), self._quirks)
            draft = self._draft
            assert draft
            if len(draft.names) == self._most_lines or draft.lines.tell() + len(line) > self._courier.api.most_bytes:
                draft = await self._send_draft()
            task.runner.simulate(messages, estimate)
            tokens, usd = estimate.input_tokens + estimate.output_tokens, (estimate.cost_usd or 0) / 2
            try:
                if self._held_back or name in draft.names:
                    return
                self._budget.check()
            except BudgetSpent as spent:
                self._held_back = spent
                return
            draft.lines.write(line)
            draft.names[name] = None
            batch = draft.batch
            batch.count, batch.tokens, batch.usd = batch.count + 1, batch.tokens + tokens, batch.usd + usd
            self._budget.reserve(batch.id, batch.count, batch.tokens, batch.usd)

    async def _send_draft(self) -> _Draft:
        """Gives the next one."""
        draft = self._draft
        assert draft
        if draft.names:
            self._draft, batch = self._new_draft(), draft.batch
            self._progress.waiting(f'provider "{batch.provider}" to take a batch of {batch.count:,}', 0)
            with draft.lines:
                shares = self._items.setup.calls.reuse.across_runs
                was_tried = await self._courier.submit(
                    batch, list(draft.names), draft.lines, self._budget.has_room_for_reserved, unless_taken=shares
                )
            if was_tried and batch.state != "ended":
                self._await(batch)
                self._held_back = self._held_back or self._is_one_at_a_time
            else:
                self._budget.release(batch.id)
                self._held_back, self._is_crowded = True, batch.ending == "crowded"
        assert self._draft
        return self._draft

    async def _wait(self) -> bool:
        """Until a batch has ended. False if it was turned down for want of room, which is no failure."""
        pause, record = _FIRST_PAUSE_S, self._run.record
        while True:
            if not self._awaited:
                if latest_refusals(self._own_batches()):
                    return False
                await self._sleep(1)
                return True
            for batch_id in list(self._awaited):
                batch = await self._courier.follow(batch_id)
                self._awaited[batch_id] = batch or replace(self._awaited[batch_id], state="ended")
            ended = [batch for batch in self._awaited.values() if batch.state == "ended"]
            for batch in ended:
                self._budget.release(batch.id)
                del self._awaited[batch.id]
            self._is_crowded = any(batch.ending == "crowded" for batch in ended)
            if canceled := [batch for batch in ended if batch.ending == "canceled" and batch.run_id == self._run.id]:
                await self._collect(list(self._items.outcomes.having(State.OPEN)))
                raise StepFailed(
                    f"Batch {canceled[0].vendor_id} was canceled. Its answers are kept; a resume sends the rest."
                )
            if any(batch.ending != "crowded" for batch in ended):
                return any(batch.ending not in NO_ROOM for batch in ended)
            is_sent = self._awaited and all(batch.vendor_id for batch in self._awaited.values())
            # Only a pipeline that makes batches has a sensor for them.
            has_sensor = record.collector == "sensor" and getattr(self._items.setup.node.step, "batch", False)
            if is_sent and (record.collector == "person" or has_sensor):
                raise Waiting(self._describe(), list(self._awaited))
            await self._sleep(pause)
            pause = min(pause * 1.5, _LONGEST_PAUSE_S)

    async def _sleep(self, seconds: float) -> None:
        flow, until = self._items.flow, time.monotonic() + seconds
        self._progress.waiting(self._describe(), 0)
        while time.monotonic() < until:
            if reason := self._items.stop.reason or flow.reason_to_stop(flow.time_limit(self._items.setup.node)):
                raise reason
            self._progress.waiting(self._describe(), 0)
            await asyncio.sleep(0.1)

    def _describe(self) -> str:
        batches = self._awaited.values()
        if not batches:
            return f'room in the queue of provider "{self._provider.name}"'
        done, count = sum(batch.done for batch in batches), sum(batch.count for batch in batches)
        which = "a batch" if len(batches) == 1 else f"{len(batches)} batches"
        return f'{which} at provider "{self._provider.name}" ({done:,} of {count:,} calls done)'

    def _await(self, batch: Batch) -> None:
        if batch.id not in self._awaited and batch.run_id == self._run.id:
            self._budget.reserve(batch.id, batch.count, batch.tokens, batch.usd)
        self._awaited[batch.id] = batch

    def _batch(self, batch_id: str) -> Batch | None:
        if batch_id not in self._known:
            self._known[batch_id] = self._log.batch(batch_id)
        return self._known[batch_id]

    def _own_batches(self) -> list[Batch]:
        return [batch for batch in self._log.batches() if (batch.run_id, batch.step) == (self._run.id, self._key)]

    def _open(self, indices: Sequence[int]) -> list[int]:
        states = self._items.outcomes.states
        return [index for index in indices if states[index] == State.OPEN]

    def _new_draft(self) -> _Draft:
        return _Draft(
            self._courier.new_batch(self._run.id, self._key, self._quirks),
            tempfile.TemporaryFile(dir=self._items.setup.scratch()),
        )


class _Draft:
    def __init__(self, batch: Batch, lines: IO[bytes]) -> None:
        self.batch, self.lines = batch, lines
        self.names: dict[str, None] = {}
