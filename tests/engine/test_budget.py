"""No call starts past the budget."""

import pytest

from tests.support.chat_server import Response
from tests.support.project import statuses

ASK = "{id: ask, for_each: range(6), prompt: 'row {{ item }}'}"


def test_a_budget_of_calls_holds_under_concurrency_and_over_resumes(wf, server):
    result = wf.run(f"{{budget: {{calls: 4}}, steps: [{ASK}]}}", ends="failed")
    assert "budget is spent" in result["steps"]["ask"]["error"] and result["usage"]["calls"] == 4
    assert result["steps"]["ask"]["attempt_count"] == 4
    wf.resume(ends="failed")
    assert len(server.calls) == 4
    wf.edit("calls: 4", "calls: 6")
    assert wf.resume()["usage"]["calls"] == len(server.calls) == 6


@pytest.mark.parametrize("budget", ["tokens: 7", "usd: 7"])
def test_tokens_and_dollars_stop_the_next_call(wf, server, budget):
    wf.configure({"price": {"input": 1e6, "output": 1e6}, "concurrency": 1})
    server.respond = lambda call: "ok"
    usage = wf.run(f"{{budget: {{{budget}}}, steps: [{ASK}]}}", ends="failed")["usage"]
    assert (len(server.calls), usage["input_tokens"] + usage["output_tokens"], usage["cost_usd"]) == (3, 9, 9)


def test_a_reused_answer_is_free(wf):
    wf.run(f"steps: [{ASK}]")
    assert wf.run(f"{{budget: {{calls: 0}}, steps: [{ASK}]}}")["usage"]["reused"] == 6


def test_a_repair_counts_and_goes_on_where_the_budget_stopped_it(wf, server):
    server.respond = lambda call: {"n": "one" if call.number == 1 else 1}
    wf.run("{budget: {calls: 1}, steps: [{id: a, prompt: Count, fields: {n: integer}}]}", ends="failed")
    wf.edit("calls: 1", "calls: 2")
    wf.resume()
    assert len(server.calls) == 2 and '"one"' in server.calls[1].text


def test_a_call_that_the_server_turns_down_costs_nothing(wf, server):
    too_long = Response(status=400, code="context_length_exceeded")
    server.respond = lambda call: too_long if call.number == 1 else None
    wf.run("{budget: {calls: 1}, steps: [{id: a, for_each: [1, 2], concurrency: 1, prompt: x, tolerate: 1}]}")


@pytest.mark.parametrize(("outer", "inner", "says"), [(2, 9, "The budget is"), (9, 1, 'The budget of "sub"')])
def test_a_called_pipeline_is_held_to_its_own_budget_and_its_callers(wf, server, outer, inner, says):
    wf.pipeline(f"{{budget: {{calls: {inner}}}, steps: [{ASK}]}}", "other")
    text = f"{{budget: {{calls: {outer}}}, steps: [{{id: first, prompt: x}}, {{id: sub, call: other}}]}}"
    result = wf.run(text, ends="failed")
    assert says in result["steps"]["sub"]["error"] and len(server.calls) == 2
    assert statuses(result)["first"] == "succeeded"


def test_a_large_budget_is_told_in_whole_numbers(wf, server):
    wf.configure({"concurrency": 1})
    usage = {"prompt_tokens": 2_000_000, "completion_tokens": 1}
    server.respond = lambda call: Response(body={"choices": [{"message": {"content": "ok"}}], "usage": usage})
    result = wf.run(f"{{budget: {{tokens: 2000000}}, steps: [{ASK}]}}", ends="failed")
    assert "2,000,001 of 2,000,000" in result["steps"]["ask"]["error"]
