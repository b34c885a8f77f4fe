"""What a vendor's batch API implements. Its methods raise Fault, and never try anything twice."""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass, field
from typing import IO, ClassVar

from yarl import URL

from wf_resources.journal.batches import Batch
from wf_resources.providers.hosted.endpoint import Endpoint
from wf_resources.providers.hosted.faults import Fault, Kind
from wf_resources.providers.hosted.wires import Body
from wf_resources.values import Json

CLOCK_SLACK_S = 300
"""How far the vendor's clock may be behind ours."""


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


class BatchApi(ABC):
    most_lines: ClassVar[int]
    most_bytes: ClassVar[int]
    can_label: ClassVar[bool]
    """Whether a batch carries our name for it, and so can be told for certain."""

    def __init__(self, endpoint: Endpoint, route: str) -> None:
        """`route` is that of a direct call."""
        self.endpoint, self.route = endpoint, route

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

    async def _newest_first(self, url: URL, cursor: str) -> AsyncIterator[Json]:
        """All batches of the account. `cursor` names the parameter that asks for the next page."""
        query = {"limit": "100"}
        while True:
            page = await self.endpoint.request("GET", url.update_query(query))
            for batch in page["data"]:
                yield batch
            if not (page.get("has_more") and page["data"]):
                return
            query[cursor] = page["data"][-1]["id"]


@contextlib.contextmanager
def reading() -> Iterator[None]:
    """Around the reading of an answer, of which any part may be missing or of another type."""
    try:
        yield
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise Fault(Kind.GARBLED, "an answer that is not the batch API's", type(error).__name__) from None
