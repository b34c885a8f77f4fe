"""What can be read afterwards: the result, artifacts, attempts and events."""

import json
from pathlib import Path

import pytest

from tests.support.runs import outputs


def test_the_result_describes_the_run_and_each_step(wf):
    result = wf.run("""
        steps:
          - {id: late, needs: [early], if: false, template: x}
          - id: early
            needs: []
            name: Early bird
            description: Asks.
            contact: data team
            metadata: {tier: 1}
            prompt: Hello
            schema: {title: greeting, version: 2, type: object, required: [text], properties: {text: {type: string}}}
    """)
    assert list(result["steps"]) == ["late", "early"]
    expected = {"pipeline": "main", "success": True, "total_steps": 2, "completed_steps": 1, "preview": False}
    assert result.items() >= {**expected, "store": None, "operation": None, "errors": [], "warnings": []}.items()
    step = result["steps"]["early"]
    labels = {"name": "Early bird", "description": "Asks.", "contact": "data team", "metadata": {"tier": 1}}
    assert step.items() >= {**labels, "attempt_count": 1, "error": None}.items()
    assert 0 < step["duration_s"] <= result["duration_s"]
    artifact = step["artifact"]
    stored = json.loads(Path(artifact["uri"]).read_text())
    assert (stored["id"], stored["content"]) == (artifact["id"], result["output"])
    assert stored["schema"] == artifact["schema"] == {"name": "greeting", "version": "2"}


def test_output_is_a_value_made_from_the_steps(wf):
    text = "{steps: [{id: a, template: 2, set: n}], output: {sum: '{{ steps.a.output + vars.n }}'}}"
    assert wf.run(text)["output"] == {"sum": 4}


def test_an_output_that_cannot_be_rendered_fails_the_run_until_it_is_fixed(wf):
    result = wf.run("{steps: [{id: a, python: 'tools:note', input: {n: 1}}], output: '{{ input.m }}'}", ends="failed")
    assert "`output`" in result["errors"][0]["message"]
    wf.edit("input.m", "input.n")
    assert wf.resume()["output"] == 1 and len(wf.notes) == 1


def test_an_output_that_is_not_saved_lasts_until_the_run_succeeds(wf):
    wf.spoil("big")
    text = """
        steps:
          - {id: a, template: big, save_output: false}
          - {id: b, python: "tools:check", save_output: false}
    """
    file = Path(wf.run(text, ends="failed")["steps"]["a"]["artifact"]["uri"])
    assert file.exists()
    wf.mend("big")
    result = wf.resume()
    assert (result["output"], result["steps"]["a"]["artifact"], file.exists()) == ("big", None, False)


def test_an_attempt_holds_what_its_templates_read(wf):
    text = """
        inputs: {tone: {default: dry}}
        steps:
          - {id: topic, template: tides}
          - {id: ask, for_each: [x, y], prompt: "{{ steps.topic.output }} {{ item }}"}
    """
    [attempt] = wf.attempts(wf.run(text), "ask", 1)
    context = {"inputs": {"tone": "dry"}, "steps": {"topic": {"output": "tides"}}, "item": "y", "index": 1}
    assert attempt["context"].items() >= context.items() and attempt["invocation"]
    assert [attempt[key] for key in ("number", "prompt", "error")] == [1, "tides y", None]
    assert attempt["reply"] == attempt["output"] == "echo: tides y"


def test_a_large_output_is_read_back_from_its_artifact(wf):
    result = wf.run("steps: [{id: a, template: \"{{ 'x' * 70000 }}\"}]")
    assert wf.attempts(result, "a")[0]["output"] == "x" * 70000


def test_events_tell_each_steps_story_and_reach_the_hooks(wf):
    wf.configure(hooks=["tools:note"])
    text = """
        steps:
          - {id: a, name: First, template: x}
          - {id: b, if: false, template: x}
          - {id: c, run: exit 1}
          - {id: d, template: x}
    """
    result = wf.run(text, ends="failed")
    events = wf.events(result)
    assert wf.notes == events
    assert [(each["event"].removeprefix("pipeline:"), each.get("name"), each.get("index")) for each in events] == [
        ("start", None, None),
        ("step:start", "First", 0),
        ("step:complete", "First", 0),
        ("step:skip", "b", 1),
        ("step:start", "c", 2),
        ("step:error", "c", 2),
        ("complete", None, None),
    ]
    assert {(each["run_id"], each["pipeline"], each["total_steps"]) for each in events} == {
        (result["run_id"], "main", 4)
    }
    assert events[2]["success"] and events[5]["error"] == result["steps"]["c"]["error"] and not events[6]["success"]
    assert [each["time"] for each in events] == sorted(each["time"] for each in events)


def test_a_block_starts_and_ends_once_around_its_rounds(wf):
    result = wf.run("steps: [{id: loop, repeat: {max: 3, until: round == 2, steps: [{id: a, template: x}]}}]")
    told = [(each["step"], each.get("round")) for each in wf.events(result)[1:-1]]
    assert told == [("loop", None), ("a", 1), ("a", 1), ("a", 2), ("a", 2), ("loop", None)]


@pytest.mark.parametrize("kind", ["def", "async def"])
def test_whatever_a_hook_does_it_costs_only_a_warning(wf, kind):
    wf.write("hooks.py", f"{kind} spoil(event):\n    event.clear()\n    raise SystemExit('gone')")
    wf.configure(hooks=["hooks:spoil", "tools:note"])
    result = wf.run("steps: [{id: a, template: x}]")
    [warning] = result["warnings"]
    assert "gone (hooks.py:3)" in warning["message"] and outputs(result) == {"a": "x"}
    assert wf.notes == wf.events(result)
