"""Gates."""

import time

import pytest

from tests.support.project import statuses
from tests.support.runs import outputs
from wf_defs import UsageError

GATE = """
    steps:
      - {id: draft, python: "tools:note", input: first}
      - {id: gate, approve: "Send {{ input }}?"}
      - {id: send, python: "tools:note"}
"""
TWO_GATES = """
    steps:
      - {id: legal, approve: Lawful?}
      - {id: money, needs: [], approve: Affordable?}
      - {id: both, needs: [legal, money], template: x}
"""


def test_a_run_waits_and_then_goes_on_with_the_answer(wf):
    waiting = wf.run(GATE, ends="waiting")
    assert list(statuses(waiting).values()) == ["succeeded", "waiting", "not_run"]
    assert waiting["steps"]["gate"]["question"] == "Send first?" and not waiting["success"]
    assert wf.resume(approve=True, note="{{ fine }}")["run_id"] == waiting["run_id"]
    assert wf.notes == ["first", {"approved": True, "note": "{{ fine }}"}]
    with pytest.raises(UsageError, match="not waiting"):
        wf.resume(approve=True)


def test_a_rejection_fails_the_step_and_a_resume_asks_again(wf):
    wf.run(GATE, ends="waiting")
    assert "too long" in wf.resume(approve=False, note="too long", ends="failed")["steps"]["gate"]["error"]
    assert wf.resume(ends="waiting")["errors"] == [] and wf.notes == ["first"]


@pytest.mark.parametrize(("old", "new"), [("Send", "Delete"), ("input: first", "input: second")])
def test_an_answer_does_not_pass_a_question_that_has_changed(wf, old, new):
    wf.run(GATE, ends="waiting")
    wf.edit(old, new)
    result = wf.resume(approve=True, ends="waiting")
    assert statuses(result)["send"] == "not_run" and "asks again" in result["warnings"][0]["message"]


def test_a_file_that_the_run_itself_changed_later_is_not_read_again(wf):
    wf.write("count.json", "0")
    text = """
        steps:
          - id: loop
            repeat:
              max: 2
              until: round == 2
              steps:
                - {id: old, read: count.json}
                - {id: new, input: "{{ input + 1 }}", write: count.json}
          - {id: gate, approve: "From {{ steps.old.output }}?"}
    """
    wf.run(text, ends="waiting")
    assert outputs(wf.resume(approve=True))["old"] == 1 and (wf.root / "count.json").read_text().strip() == "2"


def test_a_resume_keeps_an_approval_and_from_takes_it_back(wf):
    wf.run("steps: [{id: gate, approve: Go?}, {id: bad, run: exit 1}]", ends="waiting")
    wf.resume(approve=True, ends="failed")
    assert statuses(wf.resume(ends="failed"))["gate"] == "succeeded"
    wf.resume(from_step="gate", ends="waiting")


def test_of_two_gates_an_answer_passes_the_one_that_it_names(wf):
    wf.run(TWO_GATES, ends="waiting")
    with pytest.raises(UsageError, match="legal, money"):
        wf.resume(approve=True)
    assert statuses(wf.resume(approve=True, step="money", ends="waiting"))["legal"] == "waiting"
    wf.resume(approve=True)


def test_a_failure_elsewhere_leaves_no_gate_open(wf):
    wf.run(TWO_GATES, ends="waiting")
    result = wf.resume(approve=False, step="legal", ends="failed")
    assert statuses(result) == {"legal": "failed", "money": "not_run", "both": "not_run"}


def test_a_gate_in_a_called_pipeline_is_named_by_its_caller(wf):
    wf.pipeline("steps: [{id: gate, approve: Go?}]", "other")
    assert statuses(wf.run("steps: [{id: sub, call: other}]", ends="waiting")) == {
        "sub": "waiting",
        "sub.gate": "waiting",
    }
    assert wf.resume(approve=True, step="sub.gate")["output"] == {"approved": True, "note": ""}


def test_each_round_asks_anew_and_sees_the_last_rejection(wf):
    text = """
        steps:
          - id: loop
            repeat:
              max: 3
              until: steps.gate.status == "succeeded"
              steps:
                - {id: draft, python: "tools:note", input: "{{ last.gate.error if last else 'first' }}"}
                - {id: gate, input: same, approve: Good?, continue_on_error: true}
    """
    wf.run(text, ends="waiting")
    assert wf.resume(approve=False, note="shorter", ends="waiting")["steps"]["gate"]["round"] == 2
    wf.resume(approve=True)
    assert wf.notes == ["first", "Rejected: shorter"]


def test_an_approval_does_not_try_again_what_was_allowed_to_fail(wf):
    wf.spoil("lint")
    text = """
        steps:
          - {id: lint, python: "tools:check", input: lint, continue_on_error: true}
          - {id: gate, approve: "Go on, with lint {{ steps.lint.status }}?"}
    """
    error = wf.run(text, ends="waiting")["steps"]["lint"]["error"]
    wf.mend("lint")
    assert wf.resume(approve=True)["steps"]["lint"]["error"] == error and wf.notes == ["lint"]


def test_a_skipped_gate_asks_nobody(wf):
    assert outputs(wf.run("steps: [{id: gate, if: false, approve: Go?}]")) == {"gate": None}


def test_a_question_that_cannot_be_rendered_fails_the_step(wf):
    assert "zero" in wf.run("steps: [{id: gate, approve: '{{ 1 / 0 }}'}]", ends="failed")["steps"]["gate"]["error"]


def test_the_wait_does_not_count_towards_the_timeout(wf, monkeypatch):
    wf.run("{timeout: 10m, steps: [{id: gate, approve: Go?}, {id: send, template: x}]}", ends="waiting")
    clock = time.time
    monkeypatch.setattr(time, "time", lambda: clock() + 3600)
    assert wf.resume(approve=True)["duration_s"] < 600


ROLLBACK = """
    steps:
      - {id: build, python: "tools:note", input: build}
      - {id: deploy, python: "tools:check", input: deploy}
      - {id: tell, python: "tools:note", input: tell}
      - {id: gate, always: true, if: run.failed, approve: "Undo {{ steps.build.output }}?"}
      - {id: undo, always: true, if: steps.gate.status == "succeeded", python: "tools:note", input: undo}
"""


@pytest.mark.parametrize("approve", [True, False])
def test_an_always_gate_waits_after_a_failure_which_then_stands(wf, approve):
    wf.spoil("deploy")
    waiting = wf.run(ROLLBACK, ends="waiting")
    assert list(statuses(waiting).values()) == ["succeeded", "failed", "not_run", "waiting", "not_run"]
    wf.mend("deploy")
    result = wf.resume(approve=approve, ends="failed")
    assert result["errors"][0] == waiting["errors"][0] and outputs(result)["build"] == "build"
    assert wf.notes == ["build", "deploy"] + ["undo"] * approve
    assert outputs(wf.resume())["tell"] == "tell"


def test_a_resume_in_place_of_an_answer_tries_the_failed_step_again(wf):
    wf.spoil("deploy")
    wf.run(ROLLBACK, ends="waiting")
    wf.mend("deploy")
    assert statuses(wf.resume())["gate"] == "skipped" and wf.notes == ["build", "deploy", "deploy", "tell"]


@pytest.mark.parametrize(("request_", "ending"), [({"approve": True}, "timed_out"), ({}, "succeeded")])
def test_a_gate_in_an_always_block_waits_after_a_timeout(wf, monkeypatch, request_, ending):
    wf.pipeline("steps: [{id: gate, approve: Undo?}, {id: undo, template: undone}]", "tidy")
    text = """
        timeout: 3
        steps:
          - {id: slow, run: [sleep, "600"]}
          - {id: tidy, always: true, if: run.failed, call: tidy}
    """
    wf.run(text, ends="waiting")
    clock = time.time
    monkeypatch.setattr(time, "time", lambda: clock() + 3600)
    wf.edit("600", "0")
    assert outputs(wf.resume(**request_, ends=ending))["tidy"] == ("undone" if request_ else None)


def test_a_rejection_does_nothing_again_and_keeps_what_other_branches_finished(wf):
    chain = "".join(f"\n      - {{id: s{n}, template: {n}}}" for n in range(6))
    wf.run(f"steps:{chain}\n      - {{id: gate, needs: [], approve: Go?}}", ends="waiting")
    wf.edit("template: 0", "python: 'tools:note'")
    result = wf.resume(approve=False, ends="failed")
    assert list(outputs(result).values()) == [0, 1, 2, 3, 4, 5, None] and not wf.notes
