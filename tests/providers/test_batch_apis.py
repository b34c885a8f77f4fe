"""The batch APIs on the wire, beside the vendors' own SDKs."""

import io
import time
from datetime import UTC, datetime

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from wf_resources.journal.batches import Batch
from wf_resources.providers.batches.anthropic import AnthropicBatches
from wf_resources.providers.batches.openai import OpenAIBatches
from wf_resources.providers.hosted.endpoint import Endpoint
from wf_resources.providers.hosted.faults import Fault, Kind
from wf_resources.providers.hosted.settings import OpenAISettings
from wf_resources.secrets import Secrets

LINES = b'{"custom_id": "a"}\n' * 20_000


class Vendor:
    def __init__(self):
        self.requests, self.answer = [], lambda request: {"id": "x", "status": "validating"}

    async def handle(self, request):
        if request.content_type == "multipart/form-data":
            form = await request.post()
            with form["file"].file as file:
                body = form["purpose"], form["file"].filename, file.read()
        else:
            body = await request.json() if request.body_exists else None
        self.requests.append((request.method, request.path_qs, request.headers["Authorization"], body))
        return web.json_response(self.answer(request))


@pytest.fixture
async def vendor(tmp_path):
    vendor, app = Vendor(), web.Application()
    app.router.add_route("*", "/{path:.*}", vendor.handle)
    async with TestServer(app) as server:
        vendor.url = str(server.make_url("/v1"))
        settings = OpenAISettings(type="openai", base_url=vendor.url, api_key="key")
        vendor.endpoint = Endpoint("main", settings, Secrets(tmp_path))
        yield vendor
        await vendor.endpoint.close()


@pytest.fixture
def batch():
    return Batch("run", "step", "main", "address", "chat", count=3, time=time.time())


@pytest.mark.slow
async def test_requests_agree_with_the_sdk(vendor, batch, tmp_path):
    from openai import AsyncOpenAI

    async with AsyncOpenAI(base_url=vendor.url, api_key="key") as sdk:
        await sdk.files.create(file=(f"wf-{batch.id}.jsonl", io.BytesIO(LINES)), purpose="batch")
        asked = {"endpoint": "/v1/responses", "completion_window": "24h", "metadata": {"wf_batch": batch.id}}
        await sdk.batches.create(input_file_id="x", **asked)
        for call in (sdk.batches.retrieve, sdk.batches.cancel, sdk.files.delete):
            await call("x")
    theirs, vendor.requests = vendor.requests, []
    api = OpenAIBatches(vendor.endpoint, "responses")
    with (tmp_path / "lines").open("w+b") as lines:
        lines.writelines(LINES.splitlines(keepends=True))
        await api.upload(batch, lines)
        await api.create(batch, lines)
    for call in (api.status, api.cancel, api.remove):
        await call("x")
    assert vendor.requests == theirs


@pytest.mark.parametrize(("kind", "cursor"), [(OpenAIBatches, "after"), (AnthropicBatches, "after_id")])
async def test_a_lost_batch_is_found_on_a_later_page(vendor, batch, kind, cursor):
    def page(request):
        is_ours = request.query.get(cursor) == "other"
        listed = {
            "id": "ours" if is_ours else "other",
            "created_at": time.time() if kind is OpenAIBatches else datetime.now(UTC).isoformat(),
            "metadata": {"wf_batch": batch.id} if is_ours else None,
            "request_counts": {"processing": 3 if is_ours else 4},
        }
        return {
            "data": [listed | dict.fromkeys(("status", "processing_status"), "in_progress")],
            "has_more": not is_ours,
        }

    vendor.answer = page
    assert (await kind(vendor.endpoint, "route").find(batch, set())).id == "ours"


@pytest.mark.parametrize("kind", [OpenAIBatches, AnthropicBatches])
@pytest.mark.parametrize("answer", [{}, [], "Welcome", {"data": [1]}])
async def test_an_answer_of_another_server_is_a_fault(vendor, batch, kind, answer):
    vendor.answer, api = lambda request: answer, kind(vendor.endpoint, "route")
    for call in (lambda: api.status("x"), lambda: api.find(batch, set()), lambda: anext(api.results("x"))):
        with pytest.raises(Fault) as raised:
            await call()
        assert raised.value.kind is Kind.GARBLED
