"""A preview estimates, and changes nothing."""

import pytest

from tests.support.project import statuses
from tests.support.runs import outputs
from wf_defs import UsageError
from wf_defs.spec.templating.placeholder import TEXT


def warnings(result):
    return " ".join(warning["message"] for warning in result["warnings"])


def test_every_kind_of_step_is_previewed_and_nothing_is_touched(wf, server):
    agent = {"type": "command", "command": ["touch", str(wf.root / "agent.txt")]}
    wf.configure(providers={"coder": agent}, stores={"pets": {"key": "id"}}, hooks=["tools:note"])
    wf.write("rows.csv", "id\ncat\n")
    wf.pipeline("{inputs: {n: integer}, steps: [{id: ask, prompt: '{{ inputs.n }}'}]}", "other")
    text = """
        steps:
          - {id: rows, read: rows.csv, save_to: pets}
          - {id: keep, store: {name: pets, op: upsert}}
          - {id: save, write: out.csv}
          - {id: code, python: "tools:note"}
          - {id: scan, match: personal_data}
          - {id: shell, run: 'touch "$WF_PROJECT/shell.txt"', files: {log: log.txt}}
          - {id: agent, agent: coder, prompt: "Read {{ run.files.log }}"}
          - {id: gate, approve: "{{ input.summary }}?"}
          - {id: sub, call: other, with: {n: "{{ steps.code.output.count }}"}}
          - {id: loop, repeat: {max: 2, until: steps.ask.output == "done", steps: [{id: ask, prompt: More}]}}
    """
    wf.pipeline(text)
    before = set(wf.root.iterdir())
    result = wf.run(preview=True)
    assert set(statuses(result).values()) == {"succeeded"} and result["preview"] and result["usage"]["calls"] == 3
    assert "partial" in warnings(result) and "one round of up to 2" in warnings(result)
    assert not server.calls and {path.name for path in set(wf.root.iterdir()) - before} == {".wf"}
    assert wf.run("steps: [{id: look, store: pets}]")["output"] == []


def test_prompts_are_rendered_outputs_take_their_shapes_and_cost_is_estimated(wf):
    wf.configure({"price": {"input": 1e6, "output": 2e6}})
    text = """
        budget: {calls: 2}
        steps:
          - {id: label, for_each: [{t: a}, {t: b}], prompt: "{{ item.t }}", fields: {team: [red, blue]}, merge: true}
          - {id: sum, prompt: "{{ input | map(attribute='team') | join(' ') }}", expect: output == "never"}
    """
    result = wf.run(text, preview=True)
    usage = result["usage"]
    assert [each["prompt"] for each in wf.attempts(result, "sum")] == ["red red"]
    assert usage["calls"] == 3 and usage["cost_usd"] == usage["input_tokens"] + 2 * usage["output_tokens"] > 0
    assert "over the budget" in warnings(result)


def test_only_what_would_be_sent_is_counted(wf, server):
    wf.configure(agents={"cold": {"provider": "main", "temperature": 0}})
    wf.run("""
        agent: cold
        steps:
          - {id: first, prompt: Hello}
          - {id: second, for_each: [a], prompt: "{{ input }} {{ item }}"}
          - {id: off, if: steps.first.output == "other", prompt: Never}
    """)
    wf.edit("[a]", "[a, b, b, c]")
    result = wf.run(preview=True)
    assert (result["usage"]["calls"], outputs(result)["first"]) == (2, "echo: Hello")
    assert wf.run()["usage"]["calls"] == 2


@pytest.mark.parametrize(
    "keys",
    [
        "prompt: '{{ input.a.b[0] | upper }} {{ input.n + 1 }}'",
        "prompt: '{{ item.text }}', for_each: input.rows",
        "prompt: x, if: input.score > 3",
        "prompt: x, input_schema: {type: object}",
    ],
)
def test_later_steps_accept_a_placeholder(wf, keys):
    result = wf.run(f"steps: [{{id: a, python: 'tools:note'}}, {{id: b, {keys}}}]", preview=True)
    assert result["usage"]["calls"] == 1 and "partial" in warnings(result)


def test_a_row_that_is_merged_with_a_placeholder_keeps_its_fields_and_may_have_any_other(wf):
    text = """
        steps:
          - {id: a, for_each: [{text: real}], python: "tools:note", merge: true}
          - {id: b, for_each: input, prompt: "{{ item.text }} {{ item.added }}"}
    """
    assert [each["prompt"] for each in wf.attempts(wf.run(text, preview=True), "b")] == [f"real {TEXT}"]


def test_a_list_of_unknown_length_makes_the_estimate_partial(wf):
    text = """
        steps:
          - {id: ideas, prompt: List, fields: {all: "string[]"}}
          - {id: each, for_each: input.all, prompt: "{{ item }}", fields: {good: boolean}}
    """
    assert "partial" in warnings(wf.run(text, preview=True))


def test_a_list_of_known_length_does_not(wf):
    text = """
        steps:
          - {id: a, for_each: [{}, {}], prompt: x, fields: {n: integer}, merge: true}
          - {id: b, for_each: input, prompt: "{{ item.n }}", fields: {good: boolean}}
    """
    result = wf.run(text, preview=True)
    assert (result["usage"]["calls"], result["warnings"]) == (4, [])


def test_a_file_that_a_step_has_yet_to_make_is_not_known(wf):
    text = """
        steps:
          - {id: make, input: [{n: 1}], write: made.csv}
          - {id: rows, read: made.csv}
          - {id: ask, input_schema: {type: array}, prompt: "{{ input[0].n }}"}
    """
    assert wf.run(text, preview=True)["usage"]["calls"] == 1


def test_a_mistake_in_real_data_fails_a_preview_too(wf):
    result = wf.run("steps: [{id: a, for_each: [1, 0], prompt: '{{ 1 / item }}'}]", preview=True, ends="failed")
    assert "item 1 (0)" in result["steps"]["a"]["error"] and "zero" in result["steps"]["a"]["error"]


def test_a_preview_needs_no_key_and_cannot_be_resumed(wf, monkeypatch):
    monkeypatch.delenv("TEST_API_KEY")
    result = wf.run("steps: [{id: a, prompt: x}]", preview=True)
    with pytest.raises(UsageError, match="preview"):
        wf.resume(run=result["run_id"], from_step="a")
    with pytest.raises(UsageError, match="TEST_API_KEY is not set"):
        wf.run()
