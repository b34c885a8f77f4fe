"""OpenAI's batches, for chat and Responses: a file of lines goes up, and files of results come down."""

import asyncio
import contextlib
import re
import time
from collections.abc import AsyncIterator, Iterator
from typing import IO, Any

import openai

from wf_resources.journal.batches import Batch
from wf_resources.providers.batches.api import (
    CLOCK_SLACK_S,
    NO_KEY,
    BatchApi,
    Status,
    check_response,
    json_lines,
    translating,
)
from wf_resources.providers.hosted.endpoint import Route
from wf_resources.providers.hosted.faults import Fault, Kind, find_fault
from wf_resources.providers.hosted.wires import Body
from wf_resources.values import Json

_LABEL = "wf_batch"
_QUEUE_FULL = "token_limit_exceeded"
_LONGEST_INTAKE_S = 600
_LONGEST_FILING_S = 3600
_OVER = ("completed", "expired", "cancelled", "failed")


class OpenAIBatches(BatchApi):
    most_lines = 50_000
    most_bytes = 190_000_000
    can_label = True

    def __init__(self, route: Route) -> None:
        super().__init__(route)
        own = {name: value for name, value in route.headers.items() if name.lower() != "content-type"}
        # The SDK would add what it finds in OPENAI_ variables, which are not meant for every server.
        unset: dict[str, Any] = dict.fromkeys(("OpenAI-Organization", "OpenAI-Project"), openai.omit)
        unset = {name: omit for name, omit in unset.items() if name.lower() not in map(str.lower, own)}
        # At Azure, files and batches belong to the resource, and each line names the deployment as its model.
        deployed = re.fullmatch(r"(.*)/deployments/([^/]+)", route.base)
        self._model = {"model": deployed[2]} if deployed else {}
        self._sdk = openai.AsyncOpenAI(
            api_key=NO_KEY,
            base_url=deployed[1] if deployed else route.base,
            default_headers=unset | own,
            default_query=route.query,
            http_client=self.http,
            max_retries=0,
        )
        self._endpoint: Any = f"/v1/{route.name}"

    def line(self, name: str, body: Body) -> Json:
        return {"custom_id": name, "method": "POST", "url": self._endpoint, "body": body | self._model}

    async def upload(self, batch: Batch, lines: IO[bytes]) -> None:
        with self._translating():
            file = await self._sdk.files.create(file=(f"wf-{batch.id}.jsonl", lines), purpose="batch")
            batch.files, waited = [file.id], 0.0
            # Azure takes a file in before a batch may name it.
            while str(file.status) in ("pending", "running"):
                if waited > _LONGEST_INTAKE_S:
                    raise Fault(Kind.HUNG, f"a file that is still pending after {waited:.0f} s")
                await asyncio.sleep(pause := min(0.2 + waited / 2, 15))
                file, waited = await self._sdk.files.retrieve(file.id), waited + pause
            if file.status == "error":
                raise Fault(Kind.REJECTED, "a file that it could not take in", file.status_details or "")

    async def create(self, batch: Batch, lines: IO[bytes]) -> Status:
        with self._translating():
            made = await self._sdk.batches.create(
                input_file_id=batch.files[0],
                endpoint=self._endpoint,
                completion_window="24h",
                metadata={_LABEL: batch.id},
            )
            return _status(made)

    async def find(self, batch: Batch, taken: set[str]) -> Status | None:
        with self._translating():
            async for each in self._sdk.batches.list(limit=100):
                if (each.metadata or {}).get(_LABEL) == batch.id:
                    return _status(each)
                if each.created_at < batch.time - CLOCK_SLACK_S:
                    break
        return None

    async def status(self, vendor_id: str) -> Status:
        with self._translating():
            return _status(await self._sdk.batches.retrieve(vendor_id))

    async def results(self, place: str) -> AsyncIterator[tuple[str, Json]]:
        with self._translating():
            async with self._sdk.files.with_streaming_response.content(place) as response:
                async for line in json_lines(response.iter_bytes()):
                    yield line["custom_id"], _result(line)

    async def cancel(self, vendor_id: str) -> None:
        with self._translating():
            await self._sdk.batches.cancel(vendor_id)

    async def remove(self, place: str) -> None:
        with self._translating():
            await self._sdk.files.delete(place)

    @contextlib.contextmanager
    def _translating(self) -> Iterator[None]:
        with translating(self.route.address):
            try:
                yield
            except openai.APIStatusError as error:
                if error.status_code == 400 and _QUEUE_FULL in error.response.text:  # Azure says so at once.
                    raise Fault(Kind.THROTTLED, _QUEUE_FULL, error.response.text) from None
                check_response(error.response)
            except openai.APIError as error:
                raise error.__cause__ or ValueError() from None


def _status(batch: Any) -> Status:
    status = Status(batch.id, batch.status in _OVER, was_canceled=batch.status == "cancelled")
    status.done = batch.request_counts.completed + batch.request_counts.failed if batch.request_counts else 0
    status.results = list(filter(None, [batch.output_file_id, batch.error_file_id]))
    has_answers = batch.request_counts and batch.request_counts.completed
    is_unfiled = (has_answers and not batch.output_file_id) or (batch.status == "completed" and not status.results)
    if status.is_over and batch.status != "failed" and is_unfiled:
        # Its file is named a little later. To end it now would have all its lines paid for again.
        status.is_over = False
        if (
            time.time() - (batch.completed_at or batch.expired_at or batch.cancelled_at or time.time())
            > _LONGEST_FILING_S
        ):
            raise Fault(Kind.DECLINED, "an ended batch that names no results", "`wf batches --forget` gives it up")
    if batch.status == "failed":
        first = next(iter((batch.errors and batch.errors.data) or ()), None)
        error = first.to_dict() if first else {"message": "It gave no reason."}
        status.refusal = find_fault(400, {}, {"error": error})
        if error.get("code") == _QUEUE_FULL:
            status.refusal = Fault(Kind.THROTTLED, _QUEUE_FULL, str(error.get("message")))
    return status


def _result(line: Json) -> Json:
    response, error = line.get("response"), line.get("error") or {}
    if response:
        return {"status": response["status_code"], "body": response.get("body")}
    if str(error.get("code")).startswith("batch_"):
        return {"unanswered": error["code"].removeprefix("batch_")}
    return {"status": 400 if error else 500, "body": {"error": error}}
