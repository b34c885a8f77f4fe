import json

import pytest

from tests.support.chat_server import ChatServer, Response
from tests.support.runs import outputs


def turns(call):
    return [(turn["role"], turn["content"]) for turn in call.body["messages"]]


def test_the_system_text_and_examples_go_before_the_prompt(wf, server):
    wf.write("ask.md", "Count {{ inputs.what }}")
    wf.run("""
        inputs: {what: {default: legs}}
        steps:
          - id: a
            system: You count {{ inputs.what }}.
            examples: [{prompt: A bird, reply: {n: 2}}, {prompt: A fish, reply: none}]
            prompt: {file: ask.md}
    """)
    assert turns(server.calls[0]) == [
        ("system", "You count legs."),
        ("user", "A bird"),
        ("assistant", '{"n":2}'),
        ("user", "A fish"),
        ("assistant", "none"),
        ("user", "Count legs"),
    ]


def test_an_agents_settings_go_into_the_request_and_a_step_may_replace_its_system_text(wf, server):
    settings = {"model": "large", "temperature": 0.5, "max_tokens": 50}
    wf.configure(agents={"strict": {"provider": "main", "system": "Be strict.", "params": {"seed": 1}, **settings}})
    wf.run("{agent: strict, steps: [{id: a, prompt: '{{ [1] }}'}, {id: b, system: Be kind., prompt: y}]}")
    assert server.calls[0].body.items() >= {"model": "large", "temperature": 0.5, "seed": 1}.items()
    assert [call.text for call in server.calls] == ["Be strict.\n[1]", "Be kind.\ny"]


def test_a_reply_is_read_as_parse_says(wf, server):
    server.respond = lambda call: '<think>Hm.</think>[workflow_result]{"size": "BIG"}[/workflow_result]'
    result = wf.run("""
        steps:
          - {id: text, prompt: x}
          - {id: json, prompt: x, parse: json}
          - {id: shape, prompt: x, fields: {size: [big, small]}}
          - {id: envelope, prompt: x, parse: envelope}
    """)
    text, *parsed = outputs(result).values()
    assert text.startswith("[workflow_result]") and parsed == [{"size": "BIG"}, {"size": "big"}, {"size": "BIG"}]
    assert ["workflow_result" in call.text for call in server.calls] == [False, False, False, True]


def test_the_model_is_shown_its_last_reply_and_what_was_wrong(wf, server):
    replies = ["No idea", '{"n": 0}', '{"n": 3}']
    server.respond = lambda call: replies[call.number - 1]
    result = wf.run("steps: [{id: a, prompt: Count, fields: {n: integer}, expect: output.n > 0}]")
    asked, said, (_, advice) = turns(server.calls[2])
    assert (asked, said) == (("user", "Count"), ("assistant", '{"n": 0}')) and "output.n > 0" in advice
    assert (result["output"], result["usage"]["calls"]) == ({"n": 3}, 3)


@pytest.mark.parametrize("reply", [Response("half", finish_reason="length"), Response(" "), Response(refusal="No.")])
def test_a_cut_empty_or_refused_reply_is_tried_three_times_and_paid_for(wf, server, reply):
    server.respond = lambda call: reply
    result = wf.run("steps: [{id: a, prompt: x}]", ends="failed")
    assert result["usage"]["calls"] == 3 and "after 3 attempts" in result["steps"]["a"]["error"]


def test_a_call_that_hangs_is_timed_out_and_tried_again(wf, server):
    server.respond = lambda call: Response("late", delay=60) if call.number == 1 else "quick"
    assert wf.run("steps: [{id: a, prompt: x, timeout: 4s}]")["output"] == "quick"


def test_save_to_asks_for_the_stores_shape(wf, server):
    wf.configure(stores={"pets": {"key": "id", "fields": {"id": "string", "legs": "integer"}}})
    result = wf.run("steps: [{id: a, prompt: x, save_to: pets}, {id: b, store: pets}]")
    assert result["output"] == [{"id": "text", "legs": 1}] and list(server.calls[0].schema["properties"]) == [
        "id",
        "legs",
    ]


def test_an_answer_is_reused_for_the_same_request_whatever_its_token_limit(wf):
    changes = {"limit": {"max_tokens": 9}, "model": {"model": "other"}, "seed": {"params": {"seed": 1}}}
    changes |= {"warm": {"temperature": 1}, "role": {"system": "Be brief."}}
    wf.configure(agents={name: {"provider": "main", **change} for name, change in changes.items()})
    wf.run("steps: [{id: a, for_each: range(5), prompt: x}]")
    result = wf.run(json.dumps({"steps": [{"id": name, "agent": name, "prompt": "x"} for name in changes]}))
    assert [name for name, step in result["steps"].items() if step["usage"]["reused"]] == ["limit"]


class TestFallback:
    @pytest.fixture
    def spare(self, wf):
        with ChatServer() as spare:
            settings = {**wf.folder.main, "base_url": spare.url, "model": "spare"}
            agents = {"big": {"provider": "main", "model": "large"}}
            wf.configure({"fallback": "spare"}, {"spare": settings}, agents=agents)
            yield spare

    @pytest.mark.parametrize(("status", "code"), [(429, "insufficient_quota"), (400, "context_length_exceeded")])
    def test_it_takes_a_call_that_cannot_be_served_which_stays_one_call(self, wf, server, spare, status, code):
        server.respond = lambda call: Response(status=status, code=code)
        result = wf.run("{budget: {calls: 1}, steps: [{id: a, agent: big, prompt: x}]}")
        assert [call.body["model"] for call in spare.calls] == ["spare"]
        assert '"spare" took calls' in result["warnings"][0]["message"]

    def test_many_calls_give_one_warning(self, wf, server, spare):
        server.respond = lambda call: Response(f"{call.number} too many", status=400, code="context_length_exceeded")
        assert len(wf.run("steps: [{id: a, for_each: range(5), prompt: x}]")["warnings"]) == 1
        assert len(spare.calls) == 5

    def test_it_does_not_take_a_bad_reply(self, wf, server, spare):
        server.respond = lambda call: "no JSON"
        wf.run("steps: [{id: a, prompt: x, parse: json, retries: 1}]", ends="failed")
        assert not spare.calls

    def test_it_takes_the_calls_of_a_provider_whose_address_is_not_set(self, wf, spare):
        wf.edit(wf.folder.main["base_url"], "${NO_SUCH_ADDRESS}", "wf.yaml")
        wf.run("steps: [{id: a, prompt: x}]")
        assert len(spare.calls) == 1
