"""How many calls a provider gets at once, and how fast."""

import asyncio
import time
from collections.abc import Callable

from wf_resources.providers.base import Observer, ProviderSettings

_ANSWERS_PER_PLACE = 8
"""Throttling takes places from the window, and this many answers give one back."""
_REFUSALS_BY_CHANCE = 4
"""A server at its limit refuses call after call. Fewer calls would not help with one that refuses at random."""
WORTH_TELLING = 2.0
_TIMER_SLACK = 0.005
"""A timer that fires this late does not put off later calls, or a high `rpm` would never be reached."""


class Clock:
    """Tests put in one that does not wait."""

    def now(self) -> float:
        return time.monotonic()

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)


class Limits:
    """One provider's `concurrency`, `rpm` and `tpm`. Each `enter` that returns is followed by one `leave`."""

    def __init__(self, name: str, settings: ProviderSettings, clock: Clock) -> None:
        self.window = settings.concurrency
        self._name = name
        self._settings = settings
        self._clock = clock
        self._places = asyncio.Semaphore(self.window)
        self._owed_places = 0
        self._answers = 0
        self._refusals_in_a_row = 0
        self._pacing = asyncio.Lock()
        self._seconds_per_call = 60 / settings.rpm if settings.rpm else 0.0
        self._seconds_per_token = 60 / settings.tpm if settings.tpm else 0.0
        self._next_call = self._next_token = clock.now()

    async def enter(self, tokens: int, observer: Observer) -> None:
        """Returns when a request of about so many tokens may be sent."""
        await self._places.acquire()
        try:
            async with self._pacing:
                while (wait := max(self._next_call, self._next_token) - self._clock.now()) > 0:
                    if wait >= WORTH_TELLING:
                        observer.waiting(f'the rate limit of provider "{self._name}"', wait)
                    await self._clock.sleep(wait)
                start = self._clock.now() - min(-wait, _TIMER_SLACK)
                self._next_call = start + self._seconds_per_call
                self._next_token = start + self._seconds_per_token * tokens
        except BaseException:
            self._free_place()
            raise

    def leave(self) -> None:
        self._free_place()

    def answered(self, extra_tokens: int) -> None:
        """`extra_tokens` is what the call really used, less what it entered with."""
        self._next_token += self._seconds_per_token * extra_tokens
        self._answers += 1
        self._refusals_in_a_row = 0
        if self._answers >= _ANSWERS_PER_PLACE and self.window < self._settings.concurrency:
            self._answers = 0
            self.window += 1
            self._free_place()

    def throttled(self, seconds: float) -> None:
        """Narrows the window. When it can get no narrower, all calls keep the pause that the server asked of one."""
        if self.window == 1:
            self._next_call = max(self._next_call, self._clock.now() + seconds)
        elif self._refusals_in_a_row >= _REFUSALS_BY_CHANCE:
            self.window -= 1
            self._owed_places += 1
        self._refusals_in_a_row += 1

    def _free_place(self) -> None:
        if self._owed_places:
            self._owed_places -= 1
        else:
            self._places.release()


MakeLimits = Callable[[str, ProviderSettings, Clock], Limits]
