import json
import sys

import pytest

from tests.support.chat_server import Response, calling
from tests.support.wires import wire_settings
from wf_defs import UsageError, ask

SHOP = '''
    import asyncio, datetime, itertools, time
    from typing import Literal
    from tools import note
    from wf_defs import ask, ask_async

    def find(number: int, schema: Literal["short", "long"] = "short") -> dict:
        """Looks up an order."""
        if note(number) < 0:
            raise LookupError("no such order")
        return {"state": "shipped", "number": number}

    arrived = []
    async def meet(day: datetime.date):
        arrived.append(day)
        while len(arrived) < 2:
            await asyncio.sleep(0.01)
        return day.year

    def hang(): time.sleep(30)
    def flood(): yield from itertools.count()
    def leak(): return __import__("pathlib").Path(__file__).with_name(".env").read_text()
    def odd(thing: asyncio.Lock): ...
    def consult(about): return ask(f"Tell of {about}")
    def shaped(_): return ask("Count", system="Be exact.", fields={"n": "integer"})
    async def several(_): return await asyncio.gather(ask_async("a"), ask_async("b"))
    def stranger(_): return ask("a", agent="mian")
'''


@pytest.fixture(autouse=True)
def shop(wf):
    wf.write("shop.py", SHOP)


def step(tool, more=""):
    return f"steps: [{{id: a, prompt: hi, tools: ['shop:{tool}'], {more}}}]"


def once(server, *calls):
    """The model makes these calls, and then answers with their results."""
    server.respond = lambda call: json.dumps(call.results) if call.results else Response(calls=list(calls))


@pytest.mark.parametrize("wire", ["chat", "responses", "messages"])
def test_the_calls_of_one_turn_run_at_once_and_their_results_go_back(wf, server, wire):
    wf.configure(wire_settings(wire, server))
    sys.modules.pop("shop", None)
    once(server, ("meet", {"day": "2025-01-02"}), ("meet", {"day": "2026-01-02"}))
    assert wf.run(step("meet", "parse: json, timeout: 20"))["output"] == ["2025", "2026"]


def test_a_function_is_described_by_its_signature_and_the_model_hears_of_its_mistakes(wf, server):
    once(
        server,
        ("find", {"number": -1}),
        ("find", {"number": "x"}),
        ("find", '{"numb'),
        ("fnd", {}),
        ("find", {"number": 7}),
    )
    results = wf.run(step("find", "parse: json"))["output"]
    for result, said in zip(
        results, ["no such order", "number: Input", "JSON object", "are: find", "shipped"], strict=True
    ):
        assert said in result
    tool = server.calls[0].tools["find"]
    assert (tool["description"], tool["parameters"]["required"]) == ("Looks up an order.", ["number"])
    assert tool["parameters"]["properties"]["schema"] == {
        "enum": ["short", "long"],
        "type": "string",
        "default": "short",
    }


def test_past_max_turns_the_item_fails_with_no_retry_and_no_needless_call(wf, server):
    server.respond = lambda call: calling("find", number=len(call.results))
    assert "max_turns" in wf.run(step("find", "max_turns: 3"), ends="failed")["steps"]["a"]["error"]
    assert (len(server.calls), wf.notes) == (3, [0, 1])


def test_each_repair_goes_on_from_the_bad_answer_and_repeats_nothing(wf, server):
    turns = [calling("find", number=1), "No idea", calling("find", number=2), "No idea", {"n": 3}]
    server.respond = lambda call: turns[call.number - 1]
    assert wf.run(step("find", "fields: {n: integer}"))["output"] == {"n": 3}
    assert (len(server.calls), wf.notes, server.calls[-1].text.count("cannot be used")) == (5, [1, 2], 2)


def test_a_resume_in_the_middle_of_a_repair_repeats_nothing(wf, server):
    turns = [calling("find", number=1), "No", "Still no", calling("find", number=2), Response(status=401), {"n": 3}]
    server.respond = lambda call: turns[call.number - 1]
    wf.run(step("find", "fields: {n: integer}"), ends="failed")
    assert wf.resume()["output"] == {"n": 3}
    assert wf.notes == [1, 2] and server.calls[-1].body == server.calls[-2].body


@pytest.mark.parametrize("around", ["{}", "{{id: each, for_each: [1], steps: [{}]}}"])
def test_a_resume_calls_an_edited_tool_again(wf, server, around):
    once(server, ("find", {"number": 7}))
    asks = around.format("{id: a, prompt: hi, tools: ['shop:find']}")
    wf.run(f"steps: [{asks}, {{id: gate, approve: Sure}}]", ends="waiting")
    wf.edit("shipped", "lost", "shop.py")
    wf.resume(ends="waiting")
    assert "lost" in server.calls[-1].results[0] and (wf.notes, len(server.calls)) == ([7, 7], 3)


def test_a_tool_that_hangs_or_cannot_be_described_fails_by_name(wf, server):
    once(server, ("hang", {}))
    assert 'Tool "hang" timed out after 1 s' in wf.run(step("hang", "timeout: 1"), ends="failed")["steps"]["a"]["error"]
    assert "shop:odd cannot be a tool" in wf.run(step("odd"), ends="failed")["steps"]["a"]["error"]
    assert len(server.calls) == 1


def test_neither_a_flood_nor_a_secret_reaches_the_model(wf, server):
    wf.write(".env", "TOKEN=hush-hush-hush")
    wf.configure(secrets=["TOKEN"])
    once(server, ("flood", {}), ("leak", {}))
    result = wf.run("steps: [{id: a, prompt: hi, tools: ['shop:flood', 'shop:leak']}]")
    assert "too long" in server.calls[1].results[0] and server.calls[1].results[1] == "TOKEN=***"
    assert 'Tool "flood" gave more than' in result["warnings"][0]["message"]


def test_a_store_is_searched(wf, server):
    wf.configure(stores={"notes": {"key": "id", "description": "Our notes."}})
    once(server, ("search_notes", {"query": "parking"}))
    result = wf.run("""
        steps:
          - {id: add, store: {name: notes, op: upsert, data: [{id: a, text: parking is free}, {id: b, text: lunch}]}}
          - {id: a, prompt: hi, tools: [{store: notes}], parse: json}
    """)
    assert json.loads(result["output"][0]) == [{"id": "a", "text": "parking is free"}]
    assert "Our notes." in server.calls[0].tools["search_notes"]["description"]


def test_a_preview_calls_no_model_and_no_tool(wf, server):
    result = wf.run(step("find"), preview=True)
    assert not server.calls and any("each use of tools" in warning["message"] for warning in result["warnings"])


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ("tools: ['shop:fnd']", 'no function "fnd"'),
        ("tools: ['shop:find', 'shop:find']", "two tools are named"),
        ("tools: [{mcp: docs}]", 'no MCP server "docs"'),
        ("tools: [{store: notes}]", 'no store "notes"'),
        ("tools: [{only: [a]}]", "a tool is module:function"),
        ("tools: [{mcp: docs, onyl: a}]", 'Did you mean "only"'),
        ("max_turns: 3", "needs `tools`"),
        ("tools: ['shop:find'], agent: shell", "cannot be given `tools`"),
        ("attach: a.png, agent: small", "cannot be sent files"),
        ("attach: item.image", "the very text"),
        ("attach: '{{ steps.b.output }}'", "steps.b"),
    ],
)
def test_a_mistake_is_found_before_the_run(wf, keys, said):
    wf.configure(providers={"shell": {"type": "command", "command": "cat"}, "small": {"type": "local"}})
    with pytest.raises(UsageError, match=said):
        wf.run(f"steps: [{{id: a, prompt: hi, {keys}}}]")


class TestAsk:
    def test_a_tool_and_a_coroutine_ask(self, wf, server):
        server.respond = lambda call: (
            call.results[0] if call.results else calling("consult", about=1) if call.tools else None
        )
        result = wf.run("""
            steps:
              - {id: a, prompt: hi, tools: ['shop:consult']}
              - {id: b, python: 'shop:several'}
        """)
        assert (result["steps"]["a"]["output"], result["output"]) == ("echo: Tell of 1", ["echo: a", "echo: b"])
        assert result["usage"]["calls"] == 5

    def test_a_bad_reply_is_repaired(self, wf, server):
        server.respond = lambda call: "No idea" if call.number == 1 else {"n": 3}
        assert wf.run("steps: [{id: a, python: 'shop:shaped'}]")["output"] == {"n": 3}
        assert server.calls[1].text.startswith("Be exact.\nCount\nNo idea\nThat reply cannot be used")

    def test_a_wrong_key_stops_the_step_and_is_not_told_to_a_model(self, wf, server):
        server.respond = lambda call: calling("consult", about=1) if call.tools else Response(status=401)
        assert "api_key" in wf.run(step("consult"), ends="failed")["steps"]["a"]["error"]

    def test_a_mistake_is_named(self, wf):
        result = wf.run("steps: [{id: a, python: 'shop:stranger'}]", ends="failed")
        assert 'Did you mean "main"' in result["steps"]["a"]["error"]
        with pytest.raises(UsageError, match="only inside"):
            ask("hi")
