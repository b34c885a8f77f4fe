"""Each form of request is held equal to what the vendor's SDK sends, and must fit the SDK's own types."""

import base64
import os
from collections.abc import Iterator

import pydantic
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.chat_server import Response, calling
from tests.support.wires import SIGNATURE, nodes, wire_settings
from wf_resources.providers.base import Request
from wf_resources.providers.hosted.schemas import anthropic_schema
from wf_resources.providers.hosted.wires import WIRES
from wf_resources.providers.messages import SharedStart, turn

TEXT = {"type": "string"}
SHAPE = {"type": "object", "properties": {"say": TEXT}, "required": ["say"], "additionalProperties": False}
TOOL = {"name": "find", "description": "Finds.", "parameters": {"type": "object", "properties": {"n": TEXT}}}
FILES = {"a" * 64: b"png", "b" * 64: b"pdf"}
PNG, PDF = (base64.b64encode(content).decode() for content in FILES.values())
PARTS = [
    {"type": "text", "text": "hi"},
    {"type": "file", "media_type": "image/png", "sha256": "a" * 64},
    {"type": "file", "media_type": "application/pdf", "sha256": "b" * 64},
]
HI = [turn("user", "hi")]


@pytest.fixture(autouse=True)
def vendors_own_server(monkeypatch):
    monkeypatch.setattr("wf_resources.providers.hosted.wires.base.is_vendors_own", lambda _: True)


@pytest.fixture(params=list(WIRES))
def wire(request, ask, server):
    ask.settings |= wire_settings(request.param, server)
    return request.param


def after(reply, *results):
    said = {"role": "assistant", "content": reply.text, "tool_calls": reply.tool_calls, "native": reply.native}
    calls = zip(reply.tool_calls, results, strict=True)
    return [said, *({"role": "tool", "tool_call_id": call["id"], "content": text} for call, text in calls)]


async def two_turns(ask, server):
    """Ours, with all that a request can hold."""
    server.respond = lambda call: None if call.results else Response(calls=[("find", {"n": "1"}), ("find", {"n": "2"})])
    messages = [turn("system", "Be brief."), {"role": "user", "content": PARTS}]
    options = {"schema": SHAPE, "tools": [TOOL], "files": FILES, "effort": "low", "max_tokens": 99}
    first = await ask(messages, **options)
    assert [(call["name"], call["arguments"]) for call in first.tool_calls] == [("find", {"n": n}) for n in "12"]
    return await ask([*messages, *after(first, "one", "two")], **options)


def assert_same_as_the_sdks(server, params, *headers):
    ours, theirs = server.calls[:2], server.calls[2:]
    for own, other in zip(ours, theirs, strict=True):
        assert (own.target, own.body) == (other.target, other.body)
        assert all(own.headers[name] == other.headers[name] for name in ("Authorization", *headers))
    # The SDK sends whatever it is given, so its types judge the parts. They check a list as it is read.
    adapter = pydantic.TypeAdapter(params)
    pending = [adapter.validate_python(ours[0].body)]
    for part in pending:
        pending += part.values() if isinstance(part, dict) else part if isinstance(part, list | Iterator) else ()


@pytest.mark.slow
async def test_chat_completions_agree_with_the_sdk(server, ask):
    from openai import AsyncOpenAI
    from openai.types.chat.completion_create_params import CompletionCreateParamsNonStreaming

    ours = await two_turns(ask, server)
    image = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{PNG}"}}
    file = {"type": "file", "file": {"filename": "bbbbbbbb.pdf", "file_data": f"data:application/pdf;base64,{PDF}"}}
    messages = [turn("system", "Be brief."), {"role": "user", "content": [PARTS[0], image, file]}]
    form = {"type": "json_schema", "json_schema": {"name": "reply", "strict": True, "schema": SHAPE}}
    options = {"tools": [{"type": "function", "function": TOOL}], "response_format": form, "reasoning_effort": "low"}
    async with AsyncOpenAI(base_url=server.url, api_key=server.key) as sdk:
        first = await sdk.chat.completions.create(model="test", messages=messages, max_tokens=99, **options)
        said = first.choices[0].message
        messages.append({"content": None, **said.to_dict(exclude_none=True)})
        for call, text in zip(said.tool_calls, ("one", "two"), strict=True):
            messages.append({"role": "tool", "tool_call_id": call.id, "content": text})
        theirs = await sdk.chat.completions.create(model="test", messages=messages, max_tokens=99, **options)
    assert_same_as_the_sdks(server, CompletionCreateParamsNonStreaming)
    assert ours.text == theirs.choices[0].message.content


@pytest.mark.slow
async def test_responses_agree_with_the_sdk(server, ask):
    from openai import AsyncOpenAI
    from openai.types.responses.response_create_params import ResponseCreateParamsNonStreaming

    ask.settings["api"] = "responses"
    ours = await two_turns(ask, server)
    content = [
        {"type": "input_text", "text": "hi"},
        {"type": "input_image", "image_url": f"data:image/png;base64,{PNG}", "detail": "auto"},
        {"type": "input_file", "filename": "bbbbbbbb.pdf", "file_data": f"data:application/pdf;base64,{PDF}"},
    ]
    items = [{"role": "user", "content": content}]
    options = {
        "model": "test",
        "instructions": "Be brief.",
        "store": False,
        "max_output_tokens": 99,
        "tools": [{"type": "function", **TOOL, "strict": False}],
        "text": {"format": {"type": "json_schema", "name": "reply", "strict": True, "schema": SHAPE}},
        "reasoning": {"effort": "low"},
    }
    async with AsyncOpenAI(base_url=server.url, api_key=server.key) as sdk:
        first = await sdk.responses.create(input=items, **options)
        items += first.output
        for call, text in zip(first.output[1:], ("one", "two"), strict=True):
            items.append({"type": "function_call_output", "call_id": call.call_id, "output": text})
        theirs = await sdk.responses.create(input=items, **options)
    assert_same_as_the_sdks(server, ResponseCreateParamsNonStreaming)
    assert (ours.text, ours.invocation["thinking"]) == (theirs.output_text, "Hm.")


@pytest.mark.slow
async def test_messages_agree_with_the_sdk(server, ask):
    from anthropic import AsyncAnthropic
    from anthropic.types.message_create_params import MessageCreateParamsNonStreaming

    ask.settings |= wire_settings("messages", server)
    ours = await two_turns(ask, server)
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PNG}}
    file = {"type": "document", "source": {"type": "base64", "media_type": "application/pdf", "data": PDF}}
    messages = [{"role": "user", "content": [PARTS[0], image, file]}]
    options = {
        "model": "test",
        "system": "Be brief.",
        "max_tokens": 99,
        "cache_control": {"type": "ephemeral"},
        "tools": [{"name": "find", "description": "Finds.", "input_schema": TOOL["parameters"]}],
        "output_config": {"effort": "low", "format": {"type": "json_schema", "schema": SHAPE}},
    }
    async with AsyncAnthropic(base_url=ask.settings["base_url"], api_key=server.key) as sdk:
        first = await sdk.messages.create(messages=messages, **options)
        calls = zip(first.content[1:], ("one", "two"), strict=True)
        results = [{"type": "tool_result", "tool_use_id": call.id, "content": text} for call, text in calls]
        messages += [{"role": "assistant", "content": first.content}, {"role": "user", "content": results}]
        theirs = await sdk.messages.create(messages=messages, **options)
    assert_same_as_the_sdks(server, MessageCreateParamsNonStreaming, "anthropic-version")
    assert (ours.text, ours.invocation["thinking"]) == (theirs.content[1].text, "Hm.")


async def test_another_model_gets_the_calls_without_the_signed_thinking(server, ask, wire):
    server.respond, server.wants_signatures = lambda call: None if call.results else calling("find", n="1"), False
    first = await ask(tools=[TOOL])
    await ask([*HI, *after(first, "one")], tools=[TOOL], model="other")
    assert server.calls[1].results == ["one"] and SIGNATURE not in str(server.calls[1].body)
    assert any(node.get("name") == "find" for node in nodes(server.calls[1].turns))


async def test_gemini_is_told_that_another_models_call_has_no_signature(server, ask):
    server.wants_signatures = False
    server.respond = lambda call: None if "skip_thought" in str(call.body) else Response("No thought_signature", 400)
    said = {"role": "assistant", "content": "", "tool_calls": [{"id": "a", "name": "find", "arguments": {}}]}
    reply = await ask([*HI, said, {"role": "tool", "tool_call_id": "a", "content": "x"}], tools=[TOOL])
    assert reply.invocation["adapted"] == ["unsigned calls"]


async def test_a_model_that_takes_no_tools_while_it_reasons_is_asked_not_to_reason(server, ask):
    refusal = Response("Function tools with reasoning_effort are not supported", status=400, param="reasoning_effort")
    server.respond = lambda call: None if call.body.get("reasoning_effort") == "none" else refusal
    await ask(tools=[TOOL], schema=SHAPE)
    assert server.calls[-1].schema and "api: responses" in ask.warnings.pop()


async def test_no_tool_is_called_from_a_cut_reply(server, ask, wire):
    server.respond = lambda call: Response(calls=[("find", {})], finish_reason="length")
    reply = await ask(tools=[TOOL])
    assert "max_tokens" in reply.flaw and not reply.tool_calls


async def test_a_refused_schema_goes_into_the_prompt(server, ask, wire):
    server.respond = lambda call: Response("The schema is too complex.", status=400) if call.schema else {"say": "ok"}
    assert (await ask(schema=SHAPE)).text == '{"say": "ok"}' and '"say"' in server.calls[-1].text


async def test_anthropic_is_sent_no_temperature(server, ask):
    ask.settings |= wire_settings("messages", server) | {"base_url": server.url}
    await ask(temperature=0)
    assert [call.body for call in server.calls] == [{"model": "test", "max_tokens": 16384, "messages": HI}]
    assert "temperature" in ask.warnings.pop()


def test_anthropic_keeps_optional_fields_and_takes_no_bounds_or_recursion():
    schema = {"type": "object", "properties": {"a": TEXT, "n": {"type": "integer", "minimum": 1}}, "required": ["a"]}
    sent = anthropic_schema(schema)
    assert sent["required"] == ["a"] and sent["properties"]["n"] == {"type": "integer", "description": '{"minimum":1}'}
    node = {"type": "object", "properties": {"next": {"$ref": "#/$defs/node"}}}
    assert anthropic_schema({**node, "$defs": {"node": TEXT}})
    body = WIRES["messages"]("m").encode(Request(HI, schema={**node, "$defs": {"node": node}}))
    assert "output_config" not in body and '"next"' in body["messages"][0]["content"]


def chat(ending="stop", usage=None, **message):
    return {"choices": [{"message": message, "finish_reason": ending}], "usage": usage}


@pytest.mark.parametrize(
    ("name", "answer"),
    [
        *(("chat", chat(end, content="Half")) for end in ("content_filter: RECITATION", "OTHER", "SPII")),
        *(
            ("messages", {"content": [{"type": "text", "text": "Half"}], "stop_reason": end})
            for end in ("refusal", "pause_turn", "schema_enforcement_failed", "model_context_window_exceeded")
        ),
        ("responses", {"status": "cancelled", "output": [{"type": "message", "content": "Half"}]}),
        ("chat", chat(reasoning_content='Perhaps {"say": "ok"}')),
        ("chat", chat("length", reasoning_content='{"say": "ok"}')),
        ("chat", chat(content="Let me look.", tool_calls=[{"function": {"name": "find"}}] * 2)),
    ],
)
def test_what_may_not_be_whole_or_final_is_no_answer(name, answer):
    assert WIRES[name]("m").decode(answer, Request(HI, schema=SHAPE)).flaw


@pytest.mark.parametrize(
    "message", [{"reasoning_content": '{"say":"ok"}'}, {"tool_calls": [{"function": {"arguments": '{"say": "ok"}'}}]}]
)
def test_an_answer_in_the_wrong_place_is_taken(message):
    reply = WIRES["chat"]("m").decode(chat(**message), Request(HI, schema=SHAPE))
    assert (reply.text, reply.flaw, reply.tool_calls) == ('{"say":"ok"}', None, [])


@pytest.mark.parametrize(
    ("name", "usage"),
    [
        ("chat", {"prompt_tokens": 10, "prompt_tokens_details": {"cached_tokens": 6, "cache_write_tokens": 3}}),
        ("responses", {"input_tokens": 10, "input_tokens_details": {"cached_tokens": 6, "cache_write_tokens": 3}}),
        ("messages", {"input_tokens": 1, "cache_read_input_tokens": 6, "cache_creation_input_tokens": 3}),
    ],
)
def test_cached_and_written_tokens_are_parts_of_the_input(name, usage):
    reply = WIRES[name]("m").decode({"usage": {**usage, "cost": 0.5}}, Request(HI))
    assert (reply.input_tokens, reply.cached_tokens, reply.cache_write_tokens, reply.cost_usd) == (10, 6, 3, 0.5)


NAMES = "choices message content output type text tool_calls function name arguments id usage status input cost"
WORDS = st.sampled_from([*NAMES.split(), "tool_use", "function_call", "reasoning", "stop"])
ODD = st.recursive(
    st.none() | st.integers() | WORDS,
    lambda p: st.lists(p, max_size=2) | st.dictionaries(WORDS, p, max_size=3),
    max_leaves=8,
)


@given(st.sampled_from(list(WIRES)), st.dictionaries(WORDS, ODD, max_size=3))
def test_any_answer_gives_a_reply_or_a_flaw(name, answer):
    reply = WIRES[name]("m").decode(answer, Request(HI, tools=[TOOL]))
    assert reply.flaw or reply.tool_calls or reply.text.strip()


@given(st.lists(st.tuples(st.text("ab", max_size=3), st.text("ab", max_size=3)), min_size=2, max_size=5))
def test_the_shared_start_is_the_longest_that_all_prompts_have(prompts):
    shared = SharedStart(is_repeated=False)
    for system, prompt in prompts:
        shared.note([turn("system", system), turn("user", prompt)])
    columns = list(zip(*prompts, strict=True))
    parts = next((n for n, column in enumerate(columns) if len(set(column)) > 1), 2)
    assert (shared.parts, shared.is_repeated) == (parts, parts < 2)
    assert parts == 2 or shared.characters == len(os.path.commonprefix(columns[parts]))  # noqa: RUF071
