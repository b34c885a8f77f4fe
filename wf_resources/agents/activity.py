"""What a command does while it runs: its requests to a model, and the tools that it uses."""

from __future__ import annotations

import contextlib
import json
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Protocol

from wf_resources.errors import BudgetSpent
from wf_resources.providers.base import Reply
from wf_resources.values import Json

if TYPE_CHECKING:
    from wf_resources.workspace.process import Process

_LONGEST_LINE = 16 << 20
_FOLLOW_S = 0.02


@dataclass
class Call:
    name: str
    """Of the tool or the model."""
    arguments: Json = None
    text: str = ""
    has_failed: bool = False
    used: Reply | None = None
    """Set for a request to a model."""
    began: float = field(default_factory=time.time)


@dataclass
class Execution(Reply):
    """What one start of the command said. Its tokens and cost take in those of the calls that were noted."""

    error: str | None = None
    """A failure that the command reported, whatever its exit status."""
    http_status: int | None = None
    is_cut: bool = False


class Books(Protocol):
    async def note(self, call: Call) -> None:
        """Puts a call on record."""

    def check(self) -> None:
        """Raises BudgetSpent."""

    def settle(self, execution: Execution, process: Process) -> None:
        """Puts an execution on record, also one that has failed or was stopped."""


class Lines:
    """Cuts a stream into lines, and shows `take` the JSON objects among them. That says whether to keep the line."""

    def __init__(self, take: Callable[[dict[str, Json]], bool]) -> None:
        self._take, self._begun = take, bytearray()

    def sift(self, data: bytes) -> bytes:
        """Gives what is kept. b"" ends the stream."""
        self._begun += data
        if data and b"\n" not in data and len(self._begun) < _LONGEST_LINE:
            return b""
        end = self._begun.rfind(b"\n") + 1 if b"\n" in data else len(self._begun)
        lines, self._begun = bytes(self._begun[:end]), self._begun[end:]
        return b"".join(line for line in lines.splitlines(keepends=True) if self._is_kept(line))

    def _is_kept(self, line: bytes) -> bool:
        with contextlib.suppress(ValueError, RecursionError):
            return not line.startswith(b"{") or self._take(json.loads(line))
        return True


class Activity(ABC):
    """Follows one execution. A subclass knows its command's events."""

    def __init__(self) -> None:
        self._ended: deque[Call] = deque()
        """The calls that are not on record yet."""
        self._will_ask_again = False
        """Whether the model's last word was to use a tool. If not, to stop the command would only lose its answer."""
        self._tools: dict[str, Call] = {}

    async def follow(self, process: Process, books: Books) -> None:
        """Runs the command, puts its calls on record as they end, and stops it once the budget is spent."""
        import asyncio

        async def watch() -> None:
            try:
                while not is_over:
                    self._look()
                    await self._write(books)
                    if self._will_ask_again:
                        books.check()
                    await asyncio.sleep(_FOLLOW_S)
            finally:
                process.stop()

        process.sift, is_over = Lines(self._take).sift, False
        watching = asyncio.create_task(watch())
        try:
            await process.run()
        finally:
            is_over = True
            await asyncio.wait([watching])
            fault = watching.exception()
            self._close()
            await self._write(books)
        # A command that came to its end all the same has an answer that is paid for.
        if fault and not (isinstance(fault, BudgetSpent) and process.status == 0):
            raise fault

    @abstractmethod
    def _take(self, event: dict[str, Json]) -> bool:
        """Learns from an event on stdout, and says whether to keep it there."""

    def _look(self) -> None:  # noqa: B027
        """Learns what the command tells only in files."""

    def _close(self) -> None:
        self._look()
        for call_id in list(self._tools):
            self._end_tool(call_id, "The command ended before this call did.", has_failed=True)

    async def _write(self, books: Books) -> None:
        while self._ended:
            await books.note(self._ended.popleft())

    def _begin_tool(self, call_id: str, name: str, arguments: Json) -> None:
        self._tools.setdefault(call_id, Call(name)).arguments = arguments
        self._will_ask_again = True

    def _end_tool(self, call_id: str, text: str, *, has_failed: bool) -> None:
        if call := self._tools.pop(call_id, None):
            call.text, call.has_failed = text, has_failed
            self._ended.append(call)
