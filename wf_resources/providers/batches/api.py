"""What a vendor's batch API implements. Its methods raise Fault, and never try anything twice."""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from dataclasses import dataclass, field
from typing import IO, ClassVar

import httpx2

from wf_resources.journal.batches import Batch
from wf_resources.providers.hosted.endpoint import Route, parse_body
from wf_resources.providers.hosted.faults import Fault, Kind, find_fault
from wf_resources.providers.hosted.wires import Body
from wf_resources.secrets.commands import PrintedHeaders
from wf_resources.values import Json, decode

CLOCK_SLACK_S = 300
"""How far the vendor's clock may be behind ours."""
NO_KEY = "unused"
"""For an SDK that sends nothing without a key. It is taken off each request."""
_TIMEOUT = httpx2.Timeout(600, connect=15)


@dataclass
class Status:
    id: str
    is_over: bool
    done: int = 0
    was_canceled: bool = False
    refusal: Fault | None = None
    """Why the vendor turned the whole batch down after it had taken it."""
    results: list[str] = field(default_factory=list)
    """Where they are."""


class _PrintedAuth(httpx2.Auth):
    def __init__(self, printed: PrintedHeaders) -> None:
        self._printed = printed

    async def async_auth_flow(self, request: httpx2.Request) -> AsyncGenerator[httpx2.Request, httpx2.Response]:
        if request.headers.get("Authorization") == f"Bearer {NO_KEY}":
            del request.headers["Authorization"]
        request.headers.update(sent := await self._printed.current())
        if (yield request).status_code == 401 and sent:
            self._printed.refused(sent)
            request.headers.update(await self._printed.current())
            yield request


class BatchApi(ABC):
    most_lines: ClassVar[int]
    most_bytes: ClassVar[int]
    can_label: ClassVar[bool]
    """Whether a batch carries our name for it, and so can be told for certain."""

    def __init__(self, route: Route) -> None:
        self.route = route
        self.http = httpx2.AsyncClient(
            auth=_PrintedAuth(route.printed),
            proxy=route.proxy,
            verify=route.trust or True,
            timeout=_TIMEOUT,
            trust_env=False,
        )

    @abstractmethod
    def line(self, name: str, body: Body) -> Json: ...

    async def upload(self, batch: Batch, lines: IO[bytes]) -> None:  # noqa: B027
        """Where a batch is made from a file. It notes that in the batch's `files`."""

    @abstractmethod
    async def create(self, batch: Batch, lines: IO[bytes]) -> Status: ...

    @abstractmethod
    async def find(self, batch: Batch, taken: set[str]) -> Status | None:
        """The vendor's batch whose receipt was lost. `taken` are the ids of those that it cannot be."""

    @abstractmethod
    async def status(self, vendor_id: str) -> Status: ...

    @abstractmethod
    def results(self, place: str) -> AsyncIterator[tuple[str, Json]]:
        """Each line's name, and its result as the journal keeps it."""

    @abstractmethod
    async def cancel(self, vendor_id: str) -> None: ...

    @abstractmethod
    async def remove(self, place: str) -> None: ...

    async def close(self) -> None:
        await self.http.aclose()


def check_response(response: httpx2.Response) -> None:
    """Its body must have been read, unless it is a success."""
    if not response.is_success:
        body: Json = response.text
        with contextlib.suppress(ValueError):
            body = decode(response.content)
        raise find_fault(response.status_code, response.headers, body) or Fault(Kind.GARBLED, "an unreadable answer")


@contextlib.contextmanager
def translating(address: str) -> Iterator[None]:
    try:
        yield
    except (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError) as error:
        raise Fault(Kind.UNREACHABLE, f"no connection to {address}", type(error).__name__) from None
    except httpx2.HTTPError as error:
        # The library's own message may hold the request's headers.
        raise Fault(Kind.UNAVAILABLE, "a dropped connection", type(error).__name__) from None
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise Fault(Kind.GARBLED, "an answer that is not the batch API's", type(error).__name__) from None


async def json_lines(pieces: AsyncIterator[bytes]) -> AsyncIterator[Json]:
    """Not by the library's own lines, which also end at separators that a JSON string may hold."""
    rest = bytearray()
    async for piece in pieces:
        rest += piece
        if b"\n" in piece:
            *whole, rest = rest.split(b"\n")
            for line in filter(bytearray.strip, whole):
                yield parse_body(bytes(line))
    if rest.strip():
        yield parse_body(bytes(rest))
