"""Shares out a large `for_each`. The op's worker does one shard, and finds the others' outcomes in the journal."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from celery import Celery

from wf_defs.engine.items.items import Items
from wf_defs.engine.items.tasks import TaskRef
from wf_defs.engine.items.window import Crew, Window
from wf_defs.engine.runs.run import Run
from wf_defs.execution.cluster.handovers import Handover, Order, Report, Signal
from wf_resources.errors import StepError, WfError
from wf_resources.journal.outcomes import State
from wf_resources.providers.shared_limits import SharedPlaces
from wf_resources.storage.broker import Broker
from wf_resources.values import Json

_SMALLEST_SHARD = 16
_MOST_IN_A_ROUND = 50_000
"""An order names each of its items, so those of a long list are shared out in several rounds."""


class Workers(Crew):
    def __init__(self, run: Run, broker: Broker, app: Celery, order: Order, worker: str) -> None:
        self._run, self._broker, self._app, self._order, self._worker = run, broker, app, order, worker

    async def do(self, window: Window, indices: Sequence[int]) -> None:
        """What a dead or busy worker leaves open is shared out again."""
        # An item of a block is many steps' work, and so worth a handover of its own.
        smallest = 1 if self._run.plan.nodes[self._order.node].inner else _SMALLEST_SHARD
        items, progress, counts = window.items, window.items.setup.progress, window.items.outcomes.counts
        for start in range(0, len(indices), _MOST_IN_A_ROUND):
            some = indices[start : start + _MOST_IN_A_ROUND]
            while helpers := self._helpers(min(window.width, len(some) // smallest) - 1):
                self._share_width(window)
                await self._round(window, some, helpers)
                await asyncio.to_thread(window.recall.find, _still_open(items, some))
                some = _still_open(items, some)
                # Each of the others' items was counted twice, when it was reported and when it was recalled.
                progress.done, progress.failed = items.count - counts[State.OPEN], counts[State.FAILED]
                progress.paused = counts[State.WAITING]
            await super().do(window, some)

    async def do_shard(self, window: Window, shard: Sequence[Sequence[Json]]) -> None:
        """Does what another worker's op has prepared and found open."""
        self._share_width(window)
        await window.do((TaskRef(*ref) for ref in shard), len(shard))

    def _share_width(self, window: Window) -> None:
        window.gate = SharedPlaces(self._broker, f"wf:items:{self._run.id}:{self._order.node}", window.width)

    def _helpers(self, most: int) -> list[str]:
        return [name for name in self._broker.workers() if name != self._worker][:most] if most > 0 else []

    async def _round(self, window: Window, indices: Sequence[int], helpers: list[str]) -> None:
        # An item whose repair was cut short stays here, where its bad reply is known.
        items = window.items
        rejections, parts = items.tasks.rejections, len(helpers) + 1
        movable = [index for index in indices if index not in rejections]
        own, *others = (movable[part::parts] for part in range(parts))
        own_work = asyncio.create_task(super().do(window, sorted([*own, *(i for i in indices if i in rejections)])))
        shards = [
            asyncio.to_thread(self._send, items, shard, helper, own_work)
            for shard, helper in zip(others, helpers, strict=True)
        ]
        for error in (*await asyncio.gather(own_work, *shards, return_exceptions=True), items.stop.reason):
            if isinstance(error, BaseException):
                raise error

    def _send(self, items: Items, indices: list[int], helper: str, own_work: asyncio.Task[None]) -> None:
        run, progress = self._run, self._run.progress[self._order.node]
        counted: Json = None

        def signal() -> Signal:
            return "cancel" if run.canceled.is_set() else "halt" if items.stop.reason else "go"

        def heard(report: Report) -> None:
            nonlocal counted
            if report.progress:
                # On the loop's thread, where the op's own items are counted too.
                run.loop.call(partial(progress.absorb, report.progress, counted))
                counted = report.progress
            if report.error:
                items.stop.set(StepError(report.error))

        shard = [tuple(items.tasks.ref(index)) for index in indices]
        handover = Handover(self._broker, self._app, replace(self._order, shard=shard))
        try:
            if not handover.follow(signal, heard, lambda: not own_work.done(), helper) and handover.worker:
                progress.warn(f"Worker {handover.worker} fell silent, and its items went to the others.")
        except WfError as error:
            items.stop.set(error)


def _still_open(items: Items, indices: Sequence[int]) -> list[int]:
    return [index for index in indices if items.outcomes.states[index] == State.OPEN]
