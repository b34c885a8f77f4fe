"""What a command does while it runs: its requests to a model, and the tools that it uses."""

import contextlib
import json
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol

from wf_resources.providers.base import Reply
from wf_resources.values import Json

_LONGEST_LINE = 16 << 20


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


class Books(Protocol):
    async def note(self, call: Call) -> None:
        """Puts a call on record."""

    def check(self) -> None:
        """Raises BudgetSpent."""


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


class Activity:
    """Follows one execution. This one sees nothing; a subclass knows its command's events."""

    def __init__(self) -> None:
        self.ended: deque[Call] = deque()
        """The calls that are not on record yet."""
        self.will_ask_again = False
        """Whether the model's last word was to use a tool. If not, to stop the command would only lose its answer."""
        self._tools: dict[str, Call] = {}

    def sift(self, data: bytes) -> bytes:
        """Is shown stdout as it comes, and gives what is to be kept of it."""
        return data

    def look(self) -> None:
        """Learns what the command tells only in files."""

    def close(self) -> None:
        self.look()
        for call_id in list(self._tools):
            self._end_tool(call_id, "The command ended before this call did.", has_failed=True)

    def _begin_tool(self, call_id: str, name: str, arguments: Json) -> None:
        self._tools.setdefault(call_id, Call(name)).arguments = arguments
        self.will_ask_again = True

    def _end_tool(self, call_id: str, text: str, *, has_failed: bool) -> None:
        if call := self._tools.pop(call_id, None):
            call.text, call.has_failed = text, has_failed
            self.ended.append(call)
