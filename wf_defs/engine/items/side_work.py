"""Work that a step does for all its items at once, such as making their vectors."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Iterator
from typing import TypeVar

from wf_defs.engine.calls.caller import CallObserver
from wf_defs.engine.items.items import Items
from wf_defs.engine.items.window import Window
from wf_defs.steps.base import Attempt
from wf_resources.journal.records import AttemptRecord
from wf_resources.values import encode

T = TypeVar("T")

_POLL_S = 0.1


@contextlib.contextmanager
def paying(window: Window) -> Iterator[CallObserver]:
    """Hosted embeddings count toward the budget and the step's usage, as an attempt that belongs to no item."""
    items, paid, began = window.items, Attempt({}, ""), time.time()
    observer = CallObserver(paid, window.budget, items.setup.progress)
    try:
        yield observer
    finally:
        observer.settle(paid.calls, paid.input_tokens, paid.cost_usd, None)
        if paid.calls:
            record = AttemptRecord(
                items.run.id,
                items.setup.node.key,
                None,
                1,
                began,
                time.time() - began,
                calls=paid.calls,
                input_tokens=paid.input_tokens,
                cost_usd=paid.cost_usd,
                model=paid.model,
                resent=observer.times_resent,
                answer=encode({"output": "Vectors for the rows."}).decode(),
            )
            items.setup.progress.count(record.usage)
            items.run.recorder.flush([(record, None)])


async def watched(items: Items, work: Awaitable[T]) -> T:
    """Gives the work up when the run is canceled or out of time."""
    task = asyncio.ensure_future(work)
    try:
        while (await asyncio.wait([task], timeout=_POLL_S))[1]:
            items.heed_stop()
        return task.result()
    finally:
        task.cancel()
