"""Anthropic's Message Batches. They take no file, and carry no label."""

from collections.abc import AsyncIterator
from datetime import datetime
from typing import IO

from yarl import URL

from wf_resources.journal.batches import Batch
from wf_resources.providers.batches.api import CLOCK_SLACK_S, BatchApi, Status, reading
from wf_resources.providers.hosted.wires import Body
from wf_resources.values import Json

# A line's error has a type and no status.
_STATUSES = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "request_too_large": 413,
    "rate_limit_error": 429,
    "overloaded_error": 529,
}


class AnthropicBatches(BatchApi):
    most_lines = 100_000
    most_bytes = 100_000_000
    """The limit is 256 MB, but the request is made in memory."""
    can_label = False

    def line(self, name: str, body: Body) -> Json:
        return {"custom_id": name, "params": body}

    async def create(self, batch: Batch, lines: IO[bytes]) -> Status:
        lines.seek(0)
        body = b'{"requests":[' + lines.read().rstrip(b"\n").replace(b"\n", b",") + b"]}"
        return _status(await self.endpoint.request("POST", self._url(""), body))

    async def find(self, batch: Batch, taken: set[str]) -> Status | None:
        found = None
        with reading():
            async for each in self._newest_first(self._url(""), "after_id"):
                if datetime.fromisoformat(each["created_at"]).timestamp() < batch.time - CLOCK_SLACK_S:
                    break
                if each["id"] not in taken and sum(each["request_counts"].values()) == batch.count:
                    found = _status(each)
        return found

    async def status(self, vendor_id: str) -> Status:
        return _status(await self.endpoint.request("GET", self._url(f"/{vendor_id}")))

    async def results(self, place: str) -> AsyncIterator[tuple[str, Json]]:
        # Not from the `results_url`: the key goes to no address that an answer names.
        async for line in self.endpoint.json_lines(self._url(f"/{place}/results")):
            yield _result(line)

    async def cancel(self, vendor_id: str) -> None:
        await self.endpoint.request("POST", self._url(f"/{vendor_id}/cancel"))

    async def remove(self, place: str) -> None:
        await self.endpoint.request("DELETE", self._url(f"/{place}"))

    def _url(self, path: str) -> URL:
        return self.endpoint.url(f"{self.route}/batches{path}")


@reading()
def _status(batch: Json) -> Status:
    is_over = batch["processing_status"] == "ended"
    was_canceled = bool(batch.get("cancel_initiated_at") or batch["request_counts"].get("canceled"))
    return Status(batch["id"], is_over, was_canceled=was_canceled, results=[batch["id"]] * is_over)


@reading()
def _result(line: Json) -> tuple[str, Json]:
    name, result = line["custom_id"], line["result"]
    if result["type"] == "succeeded":
        return name, {"status": 200, "body": result["message"]}
    if result["type"] == "errored":
        status = _STATUSES.get(result["error"].get("error", {}).get("type"), 500)
        return name, {"status": status, "body": result["error"]}
    return name, {"unanswered": result["type"]}
