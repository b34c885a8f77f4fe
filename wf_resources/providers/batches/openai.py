"""OpenAI's batches, for chat and Responses: a file of lines goes up, and files of results come down."""

import asyncio
import time
from collections.abc import AsyncIterator
from dataclasses import replace
from typing import IO

from yarl import URL

from wf_resources.journal.batches import Batch
from wf_resources.providers.batches.api import CLOCK_SLACK_S, BatchApi, Status, reading
from wf_resources.providers.hosted.faults import Fault, Kind, find_fault
from wf_resources.providers.hosted.wires import Body
from wf_resources.values import Json, encode

_LABEL = "wf_batch"
_QUEUE_FULL = "token_limit_exceeded"
_LONGEST_INTAKE_S = 600
_LONGEST_FILING_S = 3600
_OVER = ("completed", "expired", "cancelled", "failed")


class OpenAIBatches(BatchApi):
    most_lines = 50_000
    most_bytes = 190_000_000
    can_label = True

    def line(self, name: str, body: Body) -> Json:
        model = {"model": self._deployment} if self._deployment else {}
        return {"custom_id": name, "method": "POST", "url": f"/v1/{self.route}", "body": body | model}

    async def upload(self, batch: Batch, lines: IO[bytes]) -> None:
        file = await self.endpoint.upload(self._url("files"), {"purpose": "batch"}, f"wf-{batch.id}.jsonl", lines)
        with reading():
            batch.files, waited = [file["id"]], 0.0
            # Azure takes a file in before a batch may name it.
            while file.get("status") in ("pending", "running"):
                if waited > _LONGEST_INTAKE_S:
                    raise Fault(Kind.HUNG, f"a file that is still pending after {waited:.0f} s")
                await asyncio.sleep(pause := min(0.2 + waited / 2, 15))
                file, waited = await self.endpoint.request("GET", self._url(f"files/{file['id']}")), waited + pause
            if file.get("status") == "error":
                raise Fault(Kind.REJECTED, "a file that it could not take in", str(file.get("status_details") or ""))

    async def create(self, batch: Batch, lines: IO[bytes]) -> Status:
        asked = {
            "input_file_id": batch.files[0],
            "endpoint": f"/v1/{self.route}",
            "completion_window": "24h",
            "metadata": {_LABEL: batch.id},
        }
        try:
            return _status(await self.endpoint.request("POST", self._url("batches"), encode(asked)))
        except Fault as fault:
            raise _as_meant(fault) from None

    async def find(self, batch: Batch, taken: set[str]) -> Status | None:
        with reading():
            async for each in self._newest_first(self._url("batches"), "after"):
                if (each.get("metadata") or {}).get(_LABEL) == batch.id:
                    return _status(each)
                if each["created_at"] < batch.time - CLOCK_SLACK_S:
                    break
        return None

    async def status(self, vendor_id: str) -> Status:
        return _status(await self.endpoint.request("GET", self._url(f"batches/{vendor_id}")))

    async def results(self, place: str) -> AsyncIterator[tuple[str, Json]]:
        async for line in self.endpoint.json_lines(self._url(f"files/{place}/content")):
            yield _result(line)

    async def cancel(self, vendor_id: str) -> None:
        await self.endpoint.request("POST", self._url(f"batches/{vendor_id}/cancel"))

    async def remove(self, place: str) -> None:
        await self.endpoint.request("DELETE", self._url(f"files/{place}"))

    @property
    def _deployment(self) -> str | None:
        """At Azure, files and batches belong to the resource, and each line names the deployment as its model."""
        return self.endpoint.base.name if self.endpoint.base.parent.name == "deployments" else None

    def _url(self, route: str) -> URL:
        return self.endpoint.url(f"../../{route}" if self._deployment else route)


@reading()
def _status(batch: Json) -> Status:
    state, counts = batch["status"], batch.get("request_counts") or {}
    status = Status(batch["id"], state in _OVER, was_canceled=state == "cancelled")
    status.done = (counts.get("completed") or 0) + (counts.get("failed") or 0)
    status.results = list(filter(None, [batch.get("output_file_id"), batch.get("error_file_id")]))
    lacks_answers = counts.get("completed") and not batch.get("output_file_id")
    if state == "failed":
        errors = (batch.get("errors") or {}).get("data") or [{"message": "It gave no reason."}]
        refusal = find_fault(400, {}, {"error": errors[0]})
        status.refusal = refusal and _as_meant(refusal)
    elif status.is_over and (lacks_answers or (state == "completed" and not status.results)):
        # Its file is named a little later. To end it now would have all its lines paid for again.
        status.is_over = False
        if time.time() - (batch.get(f"{state}_at") or time.time()) > _LONGEST_FILING_S:
            raise Fault(Kind.DECLINED, "an ended batch that names no results", "`wf batches --forget` gives it up")
    return status


def _as_meant(fault: Fault) -> Fault:
    """A full queue comes as a 400: from Azure at once, and from OpenAI as the batch's ending."""
    return replace(fault, kind=Kind.THROTTLED) if _QUEUE_FULL in f"{fault.summary} {fault.message}" else fault


@reading()
def _result(line: Json) -> tuple[str, Json]:
    name, response, error = line["custom_id"], line.get("response"), line.get("error") or {}
    if response:
        return name, {"status": response["status_code"], "body": response.get("body")}
    if str(error.get("code")).startswith("batch_"):
        return name, {"unanswered": error["code"].removeprefix("batch_")}
    return name, {"status": 400 if error else 500, "body": {"error": error}}
