"""The chat server, with OpenAI's files and batches and Anthropic's Message Batches."""

import asyncio
import json
import time
from dataclasses import dataclass, field
from datetime import UTC, datetime

from aiohttp import web

from tests.support.chat_server import Call, ChatServer, Response, _compose


@dataclass
class Batch:
    id: str
    lines: list
    asked: dict = field(default_factory=dict)
    """What OpenAI's request said. Empty for Anthropic's."""
    ending: str | None = None
    results: list = field(default_factory=list)
    time: float = field(default_factory=time.time)


class BatchServer(ChatServer):
    """A batch ends when it is first looked at, unless `holds`. Its lines are answered by `respond`, and join `calls`.

    `meddle(what)` is called before and after each request of the batch API, such as "before create" or "after upload".
    It may give a Response to send instead, or one that drops the connection.
    """

    def __init__(self, **options):
        super().__init__(**options)
        self.batches, self.files = [], {}
        self.holds = False
        self.expiry = lambda batch: None
        """After how many answers the batch expires."""
        self.most_queued = None
        """OpenAI's cap, in lines."""
        self.takes_files_in = False
        """As at Azure, a file is pending until it has been looked at."""
        self.meddle = lambda what: None

    @property
    def sizes(self):
        return [len(batch.lines) for batch in self.batches if batch.ending != "failed"]

    async def _route(self, request):
        parts = request.path.removeprefix("/v1").removeprefix("/messages").strip("/").split("/")
        if parts[0] not in ("batches", "files"):
            return await super()._route(request)
        if request.headers.get("Authorization") != f"Bearer {self.key}":
            return web.json_response({"error": {"code": "invalid_api_key", "message": "Wrong key."}}, status=401)
        what, handle = self._handler(request.method, parts)
        body = await (request.post() if what == "upload" else request.read())
        instead = self.meddle(f"before {what}")
        answer = None if instead else handle(body)
        if instead := instead or self.meddle(f"after {what}"):
            await asyncio.sleep(instead.delay)
            if instead.drop and request.transport:
                request.transport.abort()
            return web.json_response({"error": {"code": instead.code, "message": instead.text}}, status=instead.status)
        return web.Response(body=answer) if isinstance(answer, bytes) else web.json_response(answer)

    def _handler(self, method, parts):
        named = {batch.id: batch for batch in self.batches}
        pending = {"status": "pending"} if self.takes_files_in else {}
        match [method, *parts]:
            case ["POST", "files"]:
                return "upload", lambda form: {"id": self._keep(form["file"].file.read()), **pending}
            case ["GET", "files", name]:
                self.takes_files_in = False
                return "file", lambda _: {"id": name, "status": "processed"}
            case ["GET", "files", name, "content"]:
                return "results", lambda _: self.files[name]
            case ["DELETE", "files", name]:
                return "remove", lambda _: {"id": name, "deleted": bool(self.files.pop(name, None))}
            case ["POST", "batches"]:
                return "create", lambda body: self._status(self._create(json.loads(body)))
            case ["GET", "batches"]:
                return "list", lambda _: {"data": [*map(self._status, reversed(self.batches))], "has_more": False}
            case ["GET", "batches", name]:
                return "status", lambda _: self._status(self._advance(named[name]))
            case ["GET", "batches", name, "results"]:
                return "results", lambda _: _as_file(named[name].results)
            case ["DELETE", "batches", name]:
                return "remove", lambda _: {"id": name}
            case ["POST", "batches", name, "cancel"]:
                return "cancel", lambda _: self._status(self.end(named[name], 2, "cancelled"))

    def end(self, batch, answered, ending):
        for number, line in enumerate(batch.lines) if batch.ending is None else ():
            status = body = None
            if answered is None or number < answered:
                target = line.get("url", "/v1/messages")
                call = Call(len(self.calls) + 1, target, {}, line.get("body") or line["params"], time.monotonic())
                self.calls.append(call)
                response = self._response(call)
                status, body = response.status, _compose(call, response)
            batch.results.insert(0, {"custom_id": line["custom_id"], **_result(batch, status, body, ending)})
        if batch.ending is None and batch.asked:
            batch.asked["output_file_id"] = self._keep(_as_file(batch.results))
        batch.ending = batch.ending or ending
        return batch

    def _keep(self, content):
        self.files[name := f"file-{time.monotonic_ns()}"] = content
        return name

    def _create(self, asked):
        assert not self.takes_files_in
        lines = asked.pop("requests", None) or [*map(json.loads, self.files[asked["input_file_id"]].splitlines())]
        assert len({line["custom_id"] for line in lines}) == len(lines)
        self.batches.append(batch := Batch(f"batch-{len(self.batches)}", lines, asked))
        if self.most_queued and sum(len(each.lines) for each in self.batches if not each.ending) > self.most_queued:
            batch.ending, batch.asked["errors"] = (
                "failed",
                {"data": [{"code": "token_limit_exceeded", "message": "Full."}]},
            )
        return batch

    def _advance(self, batch):
        answered = self.expiry(batch)
        return batch if self.holds else self.end(batch, answered, "completed" if answered is None else "expired")

    def _status(self, batch):
        if batch.asked:
            return {
                **batch.asked,
                "id": batch.id,
                "status": batch.ending or "in_progress",
                "created_at": int(batch.time),
            }
        return {
            "id": batch.id,
            "processing_status": "ended" if batch.ending else "in_progress",
            "request_counts": {"succeeded" if batch.ending else "processing": len(batch.lines)},
            "created_at": datetime.fromtimestamp(batch.time, UTC).isoformat(),
            "cancel_initiated_at": "2026-01-01T00:00:00Z" if batch.ending == "cancelled" else None,
        }


def _result(batch, status, body, ending):
    if batch.asked:
        return {"response": {"status_code": status, "body": body}} if status else {"error": {"code": f"batch_{ending}"}}
    if status == 200:
        return {"result": {"type": "succeeded", "message": body}}
    kind = "invalid_request_error" if status == 400 else "api_error"
    error = {"type": "error", "error": {"type": kind, "message": json.dumps(body)}}
    return {"result": {"type": "errored", "error": error} if status else {"type": ending.replace("ll", "l")}}


def _as_file(results):
    return "".join(json.dumps(each, ensure_ascii=False) + "\n" for each in results).encode()


DROP = Response(status=500, drop=True)
