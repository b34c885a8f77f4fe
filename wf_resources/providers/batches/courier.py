"""Sees one provider's batches through: from the intent to the results on record.

No vendor has an idempotency key. So the intent is recorded first, a creation is never tried twice, and a batch whose
receipt was lost is looked for before its lines may go into another.
"""

import asyncio
import contextlib
import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import IO

from wf_resources.errors import BadReply, ItemError, ProviderUnusable
from wf_resources.journal.batches import Batch, BatchLog
from wf_resources.providers.base import Reply, Request
from wf_resources.providers.batches.anthropic import AnthropicBatches
from wf_resources.providers.batches.api import Status
from wf_resources.providers.batches.openai import OpenAIBatches
from wf_resources.providers.hosted.faults import Fault, Kind, find_fault
from wf_resources.providers.hosted.provider import HostedProvider
from wf_resources.providers.hosted.quirks import REFUSALS, Quirk, named_in
from wf_resources.providers.hosted.wires import WIRES, Wire
from wf_resources.values import Json, encode

_SETTLING_S = 10
"""How long after its request has ended a batch may still turn up in the vendor's list."""
_RESULTS_AT_ONCE = 500
_PASSING = (Kind.THROTTLED, Kind.UNAVAILABLE, Kind.CRASHED, Kind.UNREACHABLE, Kind.HUNG, Kind.GARBLED)
_UNCERTAIN = (Kind.UNAVAILABLE, Kind.CRASHED, Kind.HUNG, Kind.GARBLED)
_OF_THE_LINE = (Kind.TOO_LONG, Kind.FILTERED, Kind.FORBIDDEN, Kind.REJECTED, Kind.DECLINED)


@dataclass
class SendAgain(Exception):
    """The vendor did not answer this line, and charged nothing for it."""

    cause: str
    quirk: Quirk | None = None
    """What would get round its refusal."""


class Courier:
    def __init__(self, provider: HostedProvider, log: BatchLog, is_alive: Callable[[str], bool]) -> None:
        """`is_alive` says whether a run has a process, other than this one, that may be sending a batch."""
        self._provider, self._log, self._is_alive = provider, log, is_alive
        self._endpoint = provider.client.endpoint
        wire = provider.settings.wire
        self.api = (AnthropicBatches if wire == "messages" else OpenAIBatches)(self._endpoint, WIRES[wire].route)
        self._missing_since: dict[str, float] = {}
        self._sending: set[str] = set()
        self._failing_since: float | None = None
        self._turn = asyncio.Lock()

    def new_batch(self, run_id: str, step: str, quirks: Collection[Quirk]) -> Batch:
        provider = self._provider
        return Batch(
            run_id, step, provider.name, self._endpoint.address, provider.settings.wire, quirks=[q.name for q in quirks]
        )

    def line(self, name: str, request: Request, quirks: Collection[Quirk]) -> bytes:
        wire = self._wire(self._provider.settings.wire, request)
        return encode(self.api.line(name, wire.encode(request, (*wire.known_quirks, *quirks)))) + b"\n"

    def reply(self, batch: Batch, result: Json, request: Request) -> Reply:
        """Raises SendAgain, or what a direct call would."""
        if "unanswered" in result:
            raise SendAgain(str(result["unanswered"]))
        wire = self._wire(batch.wire, request)
        if not (fault := find_fault(result["status"], {}, result["body"])):
            reply = wire.decode(result["body"], request)
            reply.invocation.update(provider=self._provider.name, batch=batch.vendor_id)
            return reply
        if fault.kind in _PASSING:
            raise SendAgain(fault.summary)
        used = [*wire.known_quirks, *quirks_of(batch)]
        if fault.kind in (Kind.REJECTED, Kind.SETTING) and (quirk := named_in(fault, wire.untried(request, used))):
            raise SendAgain(fault.summary, quirk)
        kind = (
            ItemError if fault.kind in _OF_THE_LINE else BadReply if fault.kind is Kind.NOT_JSON else ProviderUnusable
        )
        raise kind(self._describe(fault, "in a batch"))

    async def submit(
        self, batch: Batch, names: Sequence[str], lines: IO[bytes], fits: Callable[[], bool], *, unless_taken: bool
    ) -> bool:
        """False if it was not even tried. Whether the vendor has it is for `follow` to tell."""
        others = self._log.batches(only_open=True)
        batch.has_company = any((other.run_id, other.step) == (batch.run_id, batch.step) for other in others)
        if not self._log.intend(batch, names, fits, unless_taken=unless_taken):
            return False
        self._sending.add(batch.id)
        try:
            await self.api.upload(batch, lines)
            batch.state, batch.time = "sending", time.time()
            self._log.save(batch)
            self._note(batch, await self.api.create(batch, lines))
        except Fault as fault:
            if batch.state == "intended" or fault.kind not in _UNCERTAIN:
                await self._turned_down(batch, fault)
        finally:
            self._sending.discard(batch.id)
        return True

    async def follow(self, batch_id: str) -> Batch | None:
        """Looks once how the batch stands, and keeps its results if it has ended. A fault that may pass is let pass."""
        async with self._turn:
            batch = self._log.batch(batch_id)
            try:
                if batch and batch.state != "ended":
                    await self._follow(batch)
                    self._failing_since = None
            except Fault as fault:
                # Another process may have collected it, and removed its files.
                if (batch := self._log.batch(batch_id)) and batch.state != "ended":
                    self._bear(fault, batch)
            if batch and batch.state == "ended" and batch.files:
                await self._remove_files(batch)
            return batch

    async def cancel(self, batch: Batch) -> None:
        """One that may be another's is left alone."""
        try:
            if batch.vendor_id and not batch.is_guess:
                await self.api.cancel(batch.vendor_id)
        except Fault as fault:
            if (now := await self.follow(batch.id)) and now.state != "ended":
                raise ProviderUnusable(self._describe(fault, f"to cancel batch {batch.vendor_id}")) from None

    async def _follow(self, batch: Batch) -> None:
        status = await (self.api.status(batch.vendor_id) if batch.vendor_id else self._look_for(batch))
        if status is None:
            return
        self._note(batch, status)
        if status.refusal:
            await self._turned_down(batch, status.refusal)
        elif status.is_over:
            if await self._keep_results(batch, status) or not batch.is_guess:
                batch.files += status.results
                self._end(batch, "canceled" if status.was_canceled else "done")
            else:
                batch.not_ours, batch.vendor_id, batch.state = [*batch.not_ours, status.id], None, "sending"
                self._log.save(batch)

    async def _look_for(self, batch: Batch) -> Status | None:
        if batch.id in self._sending or self._is_alive(batch.run_id):
            return None
        if batch.state == "sending":
            taken = {*batch.not_ours, *(other.vendor_id or "" for other in self._log.batches())}
            if status := await self.api.find(batch, taken):
                batch.is_guess = not self.api.can_label
                return status
            if time.monotonic() - self._missing_since.setdefault(batch.id, time.monotonic()) < _SETTLING_S:
                return None
        self._end(batch, "lost")
        return None

    async def _keep_results(self, batch: Batch, status: Status) -> int:
        kept, results = 0, {}
        for place in status.results:
            async for name, result in self.api.results(place):
                results[name] = self._provider.secrets.mask(result)
                if len(results) == _RESULTS_AT_ONCE:
                    kept, results = kept + self._log.keep_results(batch, results), {}
        return kept + self._log.keep_results(batch, results)

    async def _turned_down(self, batch: Batch, fault: Fault) -> None:
        """Nothing of it was done or charged."""
        is_full = fault.kind in (Kind.THROTTLED, Kind.TOO_LONG)
        is_crowded = fault.kind is Kind.THROTTLED and (batch.has_company or batch.count == 1)
        self._end(batch, "crowded" if is_crowded else "too_large" if is_full else "lost")
        await self._remove_files(batch)
        if fault.kind in (Kind.MODEL, Kind.ADDRESS) and not batch.vendor_id and "model" not in fault.summary:
            raise ProviderUnusable(
                f'Provider "{batch.provider}" has no batch API at {batch.address} ({fault.summary}). '
                "Remove `batch` from the step, or use a provider that has one."
            ) from None
        if fault.kind not in _PASSING and not (is_full and batch.count > 1):
            raise ProviderUnusable(self._describe(fault, "to take a batch")) from None

    def _bear(self, fault: Fault, batch: Batch) -> None:
        self._failing_since = self._failing_since or time.monotonic()
        if fault.kind in _PASSING and time.monotonic() - self._failing_since < self._provider.settings.patience:
            return
        said = self._describe(fault, f"to show batch {batch.vendor_id or ''}".strip())
        if fault.kind in (Kind.MODEL, Kind.FORBIDDEN, Kind.KEY):
            said = (
                f'Provider "{batch.provider}" does not show batch {batch.vendor_id} ({fault.summary}). Only the '
                "account that made a batch can see it, for about a month: if the key has changed, put the old one back "
                "and resume. `wf batches --forget` gives the batch up, and its lines are then paid for again."
            )
        raise ProviderUnusable(said) from None

    def _note(self, batch: Batch, status: Status) -> None:
        batch.vendor_id, batch.state, batch.done = status.id, "sent", status.done
        self._log.save(batch)

    def _end(self, batch: Batch, ending: Json) -> None:
        batch.state, batch.ending = "ended", ending
        self._log.save(batch)

    async def _remove_files(self, batch: Batch) -> None:
        """The vendor drops them itself after a month, so a failure is no loss."""
        for place in batch.files:
            with contextlib.suppress(Fault):
                await self.api.remove(place)
        batch.files = []
        self._log.save(batch)

    def _wire(self, name: str, request: Request) -> Wire:
        model = self._endpoint.expand(request.model or self._provider.settings.model or "")
        return WIRES[name](model, self._endpoint.address)

    def _describe(self, fault: Fault, what: str) -> str:
        return self._provider.secrets.mask_text(
            f'Provider "{self._provider.name}" failed {what}, with {fault}. {fault.kind.value}'
        )


def quirks_of(batch: Batch) -> list[Quirk]:
    return [quirk for name in batch.quirks for quirk in REFUSALS if quirk.name == name]
