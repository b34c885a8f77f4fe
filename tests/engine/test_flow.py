"""Which steps run: `needs`, `if`, `always`, `continue_on_error` and timeouts."""

import pytest

from tests.support.project import statuses
from tests.support.runs import outputs


def test_steps_that_are_ready_run_at_the_same_time(wf):
    wf.write("meeting.py", "import threading\nall_here = threading.Barrier(3)\ndef join(_): return all_here.wait(60)")
    steps = ", ".join(f"{{id: s{n}, needs: [], python: 'meeting:join'}}" for n in range(3))
    assert sorted(outputs(wf.run(f"steps: [{steps}]")).values()) == [0, 1, 2]


def test_a_skipped_step_has_no_output_and_holds_nothing_up(wf):
    result = wf.run("""
        steps:
          - {id: off, if: "{{ 1 > 2 }}", for_each: [1], python: "tools:note"}
          - {id: next, template: ["{{ input }}", "{{ steps.off }}"]}
    """)
    assert result["output"] == [None, {"output": None, "status": "skipped", "error": None}] and not wf.notes


def test_an_if_that_cannot_be_judged_fails_its_step(wf):
    text = "steps: [{id: a, python: 'tools:note', input: {}}, {id: b, if: input.ready, python: 'tools:note'}]"
    assert "ready" in wf.run(text, ends="failed")["steps"]["b"]["error"] and wf.notes == [{}]


def test_after_a_failure_running_steps_finish_and_only_always_steps_start(wf):
    text = """
        steps:
          - {id: slow, run: 'until test -e "$WF_PROJECT/notes.jsonl"; do sleep 0.02; done'}
          - {id: after_slow, template: x}
          - {id: bad, needs: [], run: exit 1}
          - {id: alarm, always: true, if: run.failed, python: "tools:note", input: "{{ steps.bad.status }}"}
          - {id: cheer, always: true, if: not run.failed, template: x}
          - {id: last, template: x}
    """
    result = wf.run(text, ends="failed")
    assert list(statuses(result).values()) == ["succeeded", "not_run", "failed", "succeeded", "skipped", "not_run"]
    assert wf.notes == ["failed"]


def test_an_always_step_that_fails_fails_the_run_but_not_the_next_one(wf):
    text = "steps: [{id: a, always: true, run: exit 1}, {id: b, always: true, template: x}]"
    assert statuses(wf.run(text, ends="failed")) == {"a": "failed", "b": "succeeded"}


@pytest.mark.parametrize("where", ["step", "pipeline", "run"])
def test_continue_on_error_records_the_failure_and_goes_on(wf, where):
    text = f"""
        continue_on_error: {str(where == "pipeline").lower()}
        steps:
          - {{id: bad, run: echo no luck >&2; exit 1, {"continue_on_error: true" * (where == "step")}}}
          - {{id: next, template: ["{{{{ steps.bad.error }}}}", "{{{{ input }}}}", "{{{{ run.failed }}}}"]}}
    """
    result = wf.run(text, continue_on_error=where == "run")
    [error] = result["errors"]
    assert result["output"] == [error["message"], None, False] and "no luck" in error["message"]


def test_a_step_can_refuse_the_pipelines_defaults(wf):
    text = """
        continue_on_error: true
        retries: 2
        steps: [{id: a, run: exit 1}, {id: b, run: exit 1, retries: 0, continue_on_error: false}]
    """
    assert [step["attempt_count"] for step in wf.run(text, ends="failed")["steps"].values()] == [3, 1]


def test_a_steps_timeout_is_for_each_attempt(wf):
    text = "steps: [{id: a, python: 'tools:nap', input: 60, timeout: 50ms, retries: 1}]"
    result = wf.run(text, ends="failed")
    assert [each["failure"] for each in wf.attempts(result, "a")] == ["AttemptTimeout"] * 2


def test_a_run_that_is_out_of_time_stops_its_step_and_still_tidies_up(wf):
    text = """
        timeout: 2s
        steps:
          - {id: slow, run: sleep 60, timeout: 1h, retries: 3, continue_on_error: true}
          - {id: late, template: x}
          - {id: tidy, always: true, template: "{{ run.failed }}"}
    """
    result = wf.run(text, ends="timed_out")
    assert statuses(result) == {"slow": "failed", "late": "not_run", "tidy": "succeeded"}
    assert "run timed out" in result["steps"]["slow"]["error"] and outputs(result)["tidy"] is True


@pytest.mark.parametrize(
    ("block", "child"),
    [
        pytest.param("call: other, timeout: 2s", "", id="on the call"),
        pytest.param("call: other", "timeout: 2s,", id="in the called pipeline"),
        pytest.param("call: other, timeout: 2s", "continue_on_error: true,", id="with steps that may fail"),
        pytest.param("timeout: 2s, repeat: {max: 2, until: true, steps: [{id: s, call: other}]}", "", id="on a repeat"),
    ],
)
def test_a_block_that_is_out_of_time_fails_and_still_tidies_up(wf, block, child):
    steps = "[{id: slow, run: sleep 60}, {id: tidy, always: true, python: 'tools:note', input: tidy}]"
    wf.pipeline(f"{{{child} steps: {steps}}}", "other")
    result = wf.run(f"steps: [{{id: block, {block}}}]", ends="failed")
    assert 'Step "block" timed out after 2 s' in result["steps"]["block"]["error"] and wf.notes == ["tidy"]
