"""Runs a step's open items, so many at a time, until all are done or something stops the step."""

import asyncio
import contextlib
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import tee

from wf_defs.engine.calls.caller import TaskCalls
from wf_defs.engine.calls.reuse import Asker
from wf_defs.engine.items.attempts import Task, do_task
from wf_defs.engine.items.items import Items
from wf_defs.engine.items.outcomes import tolerated
from wf_defs.engine.items.recall import Recall
from wf_defs.engine.items.tasks import TaskRef
from wf_defs.engine.steps.endings import Deferred, StepFailed
from wf_defs.engine.steps.scope import item_folder
from wf_defs.spec.steps import PromptStep
from wf_resources.errors import WfError
from wf_resources.journal.outcomes import State
from wf_resources.values import Json

_POLL_S = 0.05
_GRACE_S = 0.6
"""How long calls in flight get to land after a cancel. They are paid for already."""
_LATELY = 20
"""A step that cannot succeed stops when most of its last so many items have failed."""


class _Hopeless(StepFailed):
    """Its message is made once the items that were under way have ended, so that it counts them too."""


class Window:
    def __init__(self, items: Items) -> None:
        self.items, self.recall = items, Recall(items)
        self._setup, self._flow, self._run = items.setup, items.flow, items.run
        self.width = self._setup.step.concurrency or items.runner.concurrency
        self.budget = self._flow.budget(self._setup.node)
        self.gate: contextlib.AbstractAsyncContextManager[None] = contextlib.nullcontext()
        """Each item is done inside it."""
        self._lately: deque[bool] = deque(maxlen=_LATELY)

    async def do(self, refs: Iterable[TaskRef], count: int) -> None:
        """Raises what stopped the step, if anything did. An item's own failure is only noted."""
        refs, again = tee(refs)
        queue = zip(refs, (item for _, item in self.items.with_items(ref.at for ref in again)), strict=True)
        limit = self._flow.time_limit(self._setup.node)
        if count == 1 and limit is None and self._flow.depth:
            # The block around it watches for the end of the run.
            await self._work(queue)
        elif count:
            await self._watch([asyncio.create_task(self._work(queue)) for _ in range(min(count, self.width))], limit)
        if count and (reason := self.items.stop.reason):
            if isinstance(reason, _Hopeless) and not (self._flow.stop and self._flow.stop.reason):
                self.items.judge(str(reason))
            raise reason

    async def _watch(self, workers: list[asyncio.Task[None]], limit: tuple[float, str] | None) -> None:
        finished, stop = asyncio.gather(*workers, return_exceptions=True), self.items.stop
        try:
            while (await asyncio.wait([finished], timeout=_POLL_S))[1]:
                if reason := self._flow.reason_to_stop(limit):
                    stop.set(reason)
                    if self._run.recorder.awaited and self._run.canceled.is_set():
                        await asyncio.wait([finished], timeout=_GRACE_S)
                    raise reason
                if not self._flow.depth:
                    await self._run.recorder.aside(self._run.recorder.flush)
        finally:
            if not finished.done():
                for worker in workers:
                    worker.cancel()
                await asyncio.wait([finished], timeout=1)
        for error in filter(None, finished.result()):
            raise stop.reason or error

    async def _work(self, queue: Iterator[tuple[TaskRef, Json]]) -> None:
        items = self.items
        for ref, item in queue:
            try:
                async with self.gate:
                    if items.stop.reason:
                        return
                    state, answer = await do_task(self._task(ref, item))
            except Deferred:
                continue
            except WfError as error:
                items.stop.set(error)
                return
            items.settle(ref.at, state, answer)
            items.were_attempted = True
            self._lately.append(state == State.FAILED)
            if state == State.FAILED:
                self._stop_if_hopeless()

    def _task(self, ref: TaskRef, item: Json) -> Task:
        items, setup, around = self.items, self._setup, self._flow.position
        position = around if items.values is None else around.within(ref.at, ref.row_id, ref.occurrence)
        asker = Asker(setup.node.key, around.place or "", ref.sample)
        calls = TaskCalls(setup.calls, position, asker, self.budget, partial(items.has_sample, ref.at), items.has_task)
        scope = items.scope(ref.at, item)
        rejected, retries = items.tasks.rejections.get(ref.at, (None, 0))
        if isinstance(setup.step, PromptStep) and setup.step.tools:
            # Its conversation holds all its repairs, so it goes through them again, from the turns on record.
            rejected, retries = None, 0
        has_own = items.values is not None and setup.node.step.workspace == "item"
        folder = item_folder(setup.node, position) if has_own else self._flow.folder
        return Task(items, ref, items.runner_at(scope), scope, calls, rejected, retries, folder)

    def _stop_if_hopeless(self) -> None:
        items, counts = self.items, self.items.outcomes.counts
        # A corrected row that is asked only for a score fails nothing.
        corrected = len(self._setup.corrections.kept) if self.recall.is_measured else 0
        is_lost = counts[State.FAILED] - corrected > tolerated(self._setup.step, items.count - counts[State.SKIPPED])
        if is_lost and counts[State.OPEN] and len(self._lately) == _LATELY and 2 * sum(self._lately) > _LATELY:
            stopped = "failed, and most of the last ones, so the step was stopped. Mend the cause first"
            try:
                items.judge(stopped)
            except StepFailed as error:
                items.stop.set(_Hopeless(stopped) if items.tasks.is_closed else error)


class Crew:
    """Who does a step's open items: this process alone. Others are workers, batches, and a cascade around those."""

    async def do(self, window: Window, indices: Sequence[int]) -> None:
        """Returns once all have an outcome, or raises what stopped the step."""
        await window.do(map(window.items.tasks.ref, indices), len(indices))
