"""The ways of real servers and vendors."""

import base64
import io
import socket
import sys

import pytest
from PIL import Image

from tests.support.chat_server import Response, calling
from tests.support.wires import nodes, wire_settings
from wf_defs.steps.prompting.tools.conversation import is_call_as_text
from wf_resources.errors import ProviderUnusable
from wf_resources.providers.base import Request
from wf_resources.providers.hosted.wires import WIRES
from wf_resources.providers.messages import turn

TOOL = {"name": "find", "description": "Finds.", "parameters": {"type": "object"}}
SEARCH = [{"type": "server_tool_use", "id": "s1"}, {"type": "web_search_tool_result", "tool_use_id": "s1"}]


def printing(*keys, **more):
    """A command that prints the next of these each time, and counts its runs in the file `runs`."""
    script = f"f = open('runs', 'a'); print({keys}[min(f.tell(), {len(keys) - 1})]); f.write('x')"
    return {"command": [sys.executable, "-S", "-c", script], **more}


async def test_a_printed_key_is_renewed_once_for_all_calls_that_it_failed(server, ask, tmp_path):
    ask.settings["api_key"] = printing("an-expired-key", server.key)
    assert [reply.text for reply in await ask.many(8)] == [f"echo: row {n}" for n in range(8)]
    assert (tmp_path / "runs").read_text() == "xx"


async def test_a_printed_key_is_renewed_when_it_is_old(server, ask, tmp_path):
    ask.settings["api_key"] = printing(server.key, every="1ms")
    await ask(), await ask()
    assert (tmp_path / "runs").read_text() == "xx"


@pytest.mark.parametrize(
    ("given", "says"),
    [
        (printing("a-wrong-key"), r"The key \*\*\* is not known"),
        (printing("two\nlines"), "must print one line"),
        ({"command": "sh -c 'echo Log in >&2; exit 3'"}, "status 3: Log in"),
        ({"command": "no-such-program"}, "cannot be started"),
    ],
)
async def test_a_command_that_gives_no_good_key_stops_the_step(ask, given, says):
    ask.settings["api_key"] = given
    with pytest.raises(ProviderUnusable, match=says):
        await ask()


async def test_a_400_about_the_account_stops_the_step_at_once(server, ask):
    ask.settings["concurrency"] = 2
    server.respond = lambda call: Response("This organization has been disabled.", status=400)
    assert {type(each) for each in await ask.many(30, schema={"type": "string"})} == {ProviderUnusable}
    assert len(server.calls) <= 2


async def test_a_model_that_takes_tools_only_through_responses_says_so(server, ask):
    server.respond = lambda call: Response(
        "'none' is not supported." if "reasoning_effort" in call.body else "Function tools with reasoning_effort: no.",
        status=400,
        param="reasoning_effort",
    )
    with pytest.raises(ProviderUnusable, match=r"Function tools with.*`api: responses`"):
        await ask(tools=[TOOL])


async def test_a_turn_goes_back_with_the_thinking_that_the_server_wants(server, ask):
    refusal = Response("The `reasoning_content` must be passed back.", status=400)
    server.respond = lambda call: None if "reasoning_content" in call.turns[1] else refusal
    assert not (await ask([turn("user", "a"), turn("assistant", "b"), turn("user", "c")], tools=[TOOL])).flaw
    said = {"role": "assistant", "content": "", "reasoning_content": "", "tool_calls": [{"id": "1", "function": TOOL}]}
    answer = {"choices": [{"message": {**said, "refusal": None}}]}
    assert WIRES["chat"]("m").decode(answer, Request([], tools=[TOOL])).native["data"] == said


async def test_a_connection_is_kept_alive_while_the_model_thinks(server, ask):
    await ask()
    [[(protocol, _)]] = ask.client.endpoint._session.connector._conns.values()
    assert protocol.transport.get_extra_info("socket").getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE)


@pytest.mark.parametrize("wire", WIRES)
def test_a_tools_schema_has_no_choice_at_its_top(wire):
    choices = [{"properties": {name: {"type": "string"}}, "required": [name]} for name in ("id", "mail")]
    body = WIRES[wire]("m").encode(Request([turn("user", "a")], tools=[{**TOOL, "parameters": {"anyOf": choices}}]))
    [schema] = [node for node in nodes(body["tools"]) if node.get("type") == "object"]
    assert (
        "anyOf" not in schema and list(schema["properties"]) == ["id", "mail"] and "required" in schema["description"]
    )


@pytest.mark.parametrize(("address", "is_sent"), [("https://api.openai.com/v1", True), ("http://localhost/v1", False)])
def test_only_a_vendors_own_server_enforces_a_shape_beside_tools(address, is_sent):
    body = WIRES["chat"]("m", address).encode(Request([turn("user", "a")], schema={"type": "string"}, tools=[TOOL]))
    assert ("response_format" in body, "JSON Schema" in body["messages"][0]["content"]) == (is_sent, not is_sent)


@pytest.mark.parametrize(
    ("text", "is_call"),
    [
        ('Let me look. <tool_call>{"name": "find", "arguments": {}}</tool_call>', True),
        ('[TOOL_CALLS]find[ARGS]{"n": 1}', True),
        ('```json\n{"name": "find", "parameters": {"n": 1}}\n```', True),
        ("<function=find><parameter=n>1</parameter></function>", True),
        ("[find(n=1)]", True),
        ('I used find(1), and got {"name": "find"}.', False),
        ("<think><tool_call>find</think>It has shipped.", False),
    ],
)
def test_a_call_that_is_written_as_text_is_told(text, is_call):
    assert is_call_as_text(text, [TOOL]) == is_call


def test_a_call_as_text_is_neither_an_answer_nor_reused(wf, server):
    server.respond = lambda call: '<tool_call>{"name": "note", "arguments": {"value": 1}}</tool_call>'
    result = wf.run("steps: [{id: a, prompt: hi, tools: ['tools:note']}]", ends="failed")
    assert "tool call as text" in result["errors"][0]["message"]
    server.respond = lambda call: call.results[0] if call.results else calling("note", value=1)
    assert wf.run()["output"] == "1"


def test_a_paused_turn_goes_on_and_its_searches_are_priced(wf, server):
    def respond(call):
        is_paused = len(call.turns) == 1
        blocks = [{"type": "text", "text": "Let me see."}, *SEARCH] + [{"type": "text", "text": "Paris"}] * (
            not is_paused
        )
        usage = {"input_tokens": 5, "output_tokens": 5, "server_tool_use": {"web_search_requests": 1}}
        return Response(
            body={"content": blocks, "stop_reason": "pause_turn" if is_paused else "end_turn", "usage": usage}
        )

    server.respond = respond
    wf.configure(wire_settings("messages", server) | {"price": {"input": 1e6, "output": 1e6}})
    result = wf.run("steps: [{id: a, prompt: hi}]")
    assert (result["output"], result["usage"]["cost_usd"]) == ("Paris", 20.02)
    assert server.calls[1].turns[1]["content"][1:] == SEARCH


def test_anthropic_gets_many_images_smaller(wf, server):
    Image.new("RGB", (2400, 12)).save(wf.root / "a.png")
    wf.configure(wire_settings("messages", server))
    wf.run("steps: [{id: a, for_each: [20, 21], concurrency: 1, prompt: hi, attach: \"{{ ['a.png'] * item }}\"}]")
    sent = [next(node["data"] for node in nodes(call.body) if "data" in node) for call in server.calls]
    assert [Image.open(io.BytesIO(base64.b64decode(data))).width for data in sent] == [2400, 2000]


def test_an_estimate_counts_the_pages_of_a_pdf(wf):
    page = Image.new("L", (8, 8))
    page.save(wf.root / "a.pdf", save_all=True, append_images=[page] * 39)
    assert wf.run("steps: [{id: a, prompt: hi, attach: a.pdf}]", preview=True)["usage"]["input_tokens"] > 60_000
