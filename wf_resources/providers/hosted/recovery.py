"""Decides whether a fault is waited out, fails one item, or ends the use of a model."""

import asyncio
import math
import random
from collections.abc import Awaitable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from wf_resources.errors import ItemError, ProviderUnusable
from wf_resources.providers.hosted.faults import Fault, Kind
from wf_resources.providers.limits import Clock

OF_THE_PROVIDER = (Kind.KEY, Kind.QUOTA, Kind.ADDRESS, Kind.UNTRUSTED)
OF_THE_REQUEST = (
    Kind.SETTING,
    Kind.TOO_LONG,
    Kind.FILTERED,
    Kind.NOT_JSON,
    Kind.REJECTED,
    Kind.FORBIDDEN,
    Kind.DECLINED,
)

_FIRST_PAUSE = 0.25
_LONGEST_PAUSE = 8.0
_STRIKES = 8
"""Failures of one call, while the server seems well, after which its prompt is taken for the cause."""
_STRIKES_OF_A_HANG = 4
_CALLS_OF_AN_OUTAGE = 3
_TRIES_OF_A_WRONG_ADDRESS = 3
_FORBIDDEN_IN_A_ROW = 16
"""So many, with no answer between them, speak of the key and not of the prompts."""
_REST = 60.0
"""How long a fallback takes all calls in an outage, before the model is tried again."""


@dataclass(slots=True)
class Tries:
    """What one call has been through."""

    is_admitted: bool = False
    failures: int = 0
    strikes: int = 0
    paused: float = 0.0
    answers_before: int = 0
    """How many calls had been answered when this one first failed."""


class Recovery:
    """The health of one model on one server, as all its calls see it."""

    def __init__(self, name: str, patience: float, clock: Clock, *, has_fallback: bool) -> None:
        self._name = name
        self._patience = patience
        self._clock = clock
        self._has_fallback = has_fallback
        self._answers = self._in_flight = self._forbidden = 0
        self._landed = asyncio.Event()
        self._stopped_until = math.inf
        self._newly_failing = 0
        self._failing_since: float | None = None
        self._verdict: str | None = None
        self._alarms: set[asyncio.Timeout] = set()

    @contextmanager
    def flight(self) -> Iterator[None]:
        """Around each request. One that raises nothing is answered."""
        self._in_flight += 1
        try:
            yield
            self._answers += 1
            self._newly_failing = self._forbidden = 0
            self._failing_since = None
        finally:
            self._in_flight -= 1
            self._landed.set()

    async def serves_others(self) -> bool:
        """After a 403: whether it was for the prompt alone. Refusals come sooner than answers, so it may wait."""
        self._forbidden += 1
        while self._in_flight and not self._is_trusted:
            self._landed.clear()
            await self._landed.wait()
        return self._is_trusted

    @property
    def _is_trusted(self) -> bool:
        return self._answers > 0 and self._forbidden < _FORBIDDEN_IN_A_ROW

    def stop(self, verdict: str, seconds: float = math.inf) -> ProviderUnusable:
        """Fails all calls that wait, and all for so many seconds. Those in flight are paid for, so they go on."""
        until = self._clock.now() + seconds
        self._stopped_until = max(self._stopped_until, until) if self._verdict else until
        self._verdict = self._verdict or verdict
        while self._alarms:
            self._alarms.pop().reschedule(0)
        return ProviderUnusable(self._verdict)

    def check(self) -> None:
        if self._verdict and self._clock.now() >= self._stopped_until:
            self._verdict = None
        if self._verdict:
            raise ProviderUnusable(self._verdict) from None

    async def wait(self, work: Awaitable[None]) -> None:
        """Awaits the work, unless `stop` comes first."""
        alarm = asyncio.timeout(0 if self._verdict else None)
        try:
            async with alarm:
                if not self._verdict:
                    self._alarms.add(alarm)
                await work
        except TimeoutError:
            raise ProviderUnusable(self._verdict or f"{self._name} was given a rest.") from None
        finally:
            self._alarms.discard(alarm)

    def describe(self, fault: Fault, circumstance: str = "") -> str:
        return f"{self._name} failed{circumstance} with {fault}. {fault.kind.value}"

    def pause_after(self, fault: Fault, tries: Tries) -> float:
        """The seconds until the call's next try. Raises ItemError or ProviderUnusable if it gets none."""
        now = self._clock.now()
        if not tries.failures:
            tries.answers_before = self._answers
            self._newly_failing += 1
        tries.failures += 1
        if self._failing_since is None:
            self._failing_since = now
        is_wrong_address = fault.kind is Kind.GARBLED and not self._answers
        if fault.kind in (Kind.MODEL, Kind.CAP, Kind.ACCOUNT) or (
            is_wrong_address and tries.failures >= _TRIES_OF_A_WRONG_ADDRESS
        ):
            raise self.stop(self.describe(fault))

        backoff = min(_FIRST_PAUSE * 2 ** min(tries.failures - 1, 10), _LONGEST_PAUSE) * random.uniform(0.5, 1)
        asked = fault.retry_after or 0.0
        if asked > self._patience:
            verdict = self.describe(fault, f", and asks for a wait of {asked:.0f} s,")
            if not self._has_fallback:
                raise self.stop(verdict)
            # Only this call goes to the fallback, until several are told the same.
            raise self.stop(verdict, asked) if self._newly_failing >= _CALLS_OF_AN_OUTAGE else ProviderUnusable(verdict)
        pause = max(asked * random.uniform(1, 1.1), backoff)
        tries.paused += pause

        if self._is_outage(fault, tries):
            if (lasted := now - self._failing_since) >= self._patience:
                raise self.stop(self.describe(fault, f" for {lasted:.0f} s"), _REST if self._has_fallback else math.inf)
        else:
            tries.strikes += _STRIKES_OF_A_HANG if fault.kind is Kind.HUNG else 1
            if tries.strikes >= _STRIKES and tries.paused > self._least_wait(fault, tries):
                raise ItemError(self.describe(fault, f" {tries.failures} times on this prompt"))
        return pause

    def _least_wait(self, fault: Fault, tries: Tries) -> float:
        """How long a call is kept trying before its prompt is blamed."""
        if fault.kind is Kind.THROTTLED:
            return self._patience
        # While no other call is answered, an outage looks just the same.
        return self._patience / 2 if tries.answers_before == self._answers else 0

    def _is_outage(self, fault: Fault, tries: Tries) -> bool:
        if fault.kind is Kind.UNREACHABLE or self._newly_failing >= _CALLS_OF_AN_OUTAGE:
            return True
        # A 500 is often a server tripping over one prompt. The rest speak of the server, unless it serves others.
        return fault.kind is not Kind.CRASHED and tries.answers_before == self._answers
