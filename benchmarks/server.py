"""The tests' chat server as the model of the tickets job, in a process of its own."""

import contextlib
import json
import random
from collections.abc import Iterator
from dataclasses import dataclass
from multiprocessing.managers import BaseManager
from typing import Any

from benchmarks.tickets import answer
from tests.support.chat_server import Call, ChatServer, Response, Tally


@dataclass(frozen=True)
class Traffic:
    paid: int
    repeats: int
    """Calls whose text had been paid for before."""
    peak: int
    """The most calls in flight."""
    seconds: float
    """From the first request to the last reply."""
    row_seconds: float
    """The same, without the last call: the summary."""


class Model:
    def __init__(self, latency: float, is_uneven: bool) -> None:
        """`is_uneven`: the latency is the median of a lognormal one, and 1% of calls take twenty times as long."""
        self._median = latency if is_uneven else None
        self._server = ChatServer(latency=0 if is_uneven else latency, keeps_calls=False)
        self._server.respond = self._respond
        self._server.__enter__()
        self._last_reply_before_call: float | None = None

    def environment(self) -> dict[str, str]:
        url = self._server.url
        return {"OPENAI_BASE_URL": url, "OPENAI_API_BASE": url, "OPENAI_API_KEY": self._server.key}

    def reset(self) -> None:
        self._server.tally, self._last_reply_before_call = Tally(), None

    def traffic(self) -> Traffic:
        """Since the last reset."""
        tally = self._server.tally
        first = tally.first or 0
        spans = [(end or first) - first for end in (tally.last, self._last_reply_before_call)]
        return Traffic(tally.paid, tally.paid - len(tally.texts), tally.peak, *spans)

    def _respond(self, call: Call) -> Any:
        self._last_reply_before_call = self._server.tally.last
        if call.schema and "choice" in call.schema["properties"]:
            return {"choice": 1}
        reply = answer(call.body["messages"][-1]["content"], call.schema)
        if self._median is None:
            return reply
        chance = random.Random(text := json.dumps(reply))
        return Response(
            text, delay=self._median * chance.lognormvariate(0, 0.5) * (20 if chance.random() < 0.01 else 1)
        )


class _Host(BaseManager):
    Model: type[Model]


_Host.register("Model", Model)


@contextlib.contextmanager
def serve(latency: float, *, is_uneven: bool = False) -> Iterator[Model]:
    with _Host() as host:
        yield host.Model(latency, is_uneven)
