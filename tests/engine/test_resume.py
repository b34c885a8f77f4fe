"""A resume does again what failed or changed, and nothing else."""

import json
import os

import pytest

from tests.support.runs import outputs
from wf_defs import UsageError, run_pipeline

A = "{id: a, python: 'tools:note', input: a}"
B = "{id: b, python: 'tools:note', input: b}"
REMOVE = """{id: tidy, run: 'rm "$WF_PROJECT/gone.txt"'}"""
LAST = "{id: last, python: 'tools:check', input: last}"


@pytest.fixture(autouse=True)
def last_step_fails_once(wf):
    wf.spoil("last")


def stop_at_last(wf, *steps, top=""):
    """Runs these steps and a last one that fails, then mends that and forgets the notes so far."""
    result = wf.run(pipeline(*steps, top=top), ends="failed")
    assert result["steps"]["last"]["status"] == "failed", result["errors"]
    wf.mend("last")
    wf.write("notes.jsonl", "")
    return result


def pipeline(*steps, top=""):
    return f"{{{top} steps: [{', '.join([*steps, LAST])}]}}"


@pytest.mark.parametrize(
    ("steps", "done_again"),
    [
        pytest.param([A, B], [], id="unchanged"),
        pytest.param([A, "{id: c, python: 'tools:note', input: c}", B], ["c"], id="added"),
        pytest.param([A, A.replace("id: a", "id: twin"), B], ["a"], id="doubled"),
        pytest.param([A.replace("id: a", "id: renamed"), B], [], id="renamed"),
        pytest.param([B, A], [], id="reordered"),
        pytest.param([B], [], id="removed"),
        pytest.param([A.replace("input: a", "input: new"), B], ["new"], id="edited"),
        pytest.param([A.replace("}", ", retries: 3, timeout: 1m, name: New, set: x}"), B], [], id="other keys"),
    ],
)
def test_what_a_resume_does_again_after_an_edit(wf, steps, done_again):
    first = stop_at_last(wf, A, B)
    wf.pipeline(pipeline(*steps))
    result = wf.resume()
    assert wf.notes == [*done_again, "last"]
    assert (result["run_id"], result["errors"], result["completed_steps"]) == (first["run_id"], [], len(steps) + 1)


def test_a_finished_step_keeps_its_place_in_the_result(wf):
    before = stop_at_last(wf, A)["steps"]["a"]
    assert wf.resume()["steps"]["a"] == before


def test_a_changed_output_reaches_only_the_items_that_it_changes(wf):
    stop_at_last(wf, "{id: rows, template: [x, y]}", "{id: each, for_each: input, python: 'tools:note'}")
    wf.edit("[x, y]", "[new, y, x]")
    assert outputs(wf.resume())["each"] == ["new", "y", "x"] and wf.notes == ["new", "last"]


@pytest.mark.parametrize(
    ("keys", "output"),
    [("parse: json", [1]), ("for_each: [x]", ["[1]"]), ("for_each: [x], merge: n", [{"item": "x", "n": "[1]"}])],
)
def test_an_answer_that_is_read_in_a_new_way_is_not_paid_for_again(wf, server, keys, output):
    server.respond = lambda call: "[1]"
    stop_at_last(wf, "{id: ask, prompt: List, reuse: false}")
    wf.edit("prompt: List", f"prompt: List, {keys}")
    assert outputs(wf.resume())["ask"] == output and len(server.calls) == 1


@pytest.mark.parametrize(("key", "tries"), [("tolerate: 1", 1), ("retries: 1", 2)])
def test_raising_a_limit_tries_only_the_failed_item(wf, key, tries):
    wf.run("steps: [{id: a, for_each: [x, last, y], python: 'tools:check'}]", ends="failed")
    wf.edit("id: a", f"id: a, {key}")
    result = wf.resume(ends="succeeded" if "tolerate" in key else "failed")
    assert wf.notes[3:] == ["last"] * tries
    assert [each["number"] for each in wf.attempts(result, "a", 1)] == list(range(1, tries + 2))


def test_a_finished_step_keeps_its_tolerated_failures_and_its_warning(wf):
    first = stop_at_last(wf, "{id: a, for_each: [x, last], python: 'tools:check', tolerate: 1}")
    result = wf.resume()
    assert (outputs(result)["a"], result["warnings"], wf.notes) == (["x", None], first["warnings"], ["last"])


def test_a_resume_after_a_failure_also_tries_what_was_allowed_to_fail(wf):
    stop_at_last(wf, "{id: a, python: 'tools:check', input: last, continue_on_error: true}")
    assert wf.resume()["errors"] == []


def test_a_failure_that_a_round_has_acted_on_stands(wf):
    wf.spoil(1)
    test = "{id: test, python: 'tools:check', input: '{{ round }}', continue_on_error: true}"
    stop_at_last(wf, f"{{id: loop, repeat: {{max: 2, until: not steps.test.error, steps: [{test}]}}}}")
    wf.mend(1)
    assert outputs(wf.resume())["loop"] == 2 and wf.notes == ["last"]


def test_a_repeat_goes_on_in_its_round_and_past_its_old_max(wf):
    wf.spoil("b2")
    steps = [f"{{id: {name}, python: 'tools:check', input: '{name}{{{{ round }}}}'}}" for name in "ab"]
    wf.run(f"steps: [{{id: loop, repeat: {{max: 2, until: round == 3, steps: [{', '.join(steps)}]}}}}]", ends="failed")
    wf.mend("b2")
    wf.edit("max: 2", "max: 3")
    assert wf.resume()["output"] == "b3" and wf.notes == ["a1", "b1", "a2", "b2", "b2", "a3", "b3"]


def test_rounds_that_a_resume_no_longer_needs_leave_the_result(wf):
    loop = "{id: loop, repeat: {max: 2, until: round == 2, steps: [{id: a, template: '{{ round }}'}]}}"
    stop_at_last(wf, loop, "{id: after, template: '{{ steps.a.output }}'}")
    wf.edit("round == 2", "round == 1")
    assert outputs(wf.resume()) == {"loop": 1, "a": 1, "after": 1, "last": "last"}


def test_from_does_a_step_and_those_after_it_afresh_even_in_a_run_that_succeeded(wf, server):
    server.respond = lambda call: f"reply {call.number}"
    wf.pipeline(f"steps: [{B}]", "other")
    wf.run(f"steps: [{A}, {{id: ask, prompt: Hello}}, {{id: sub, call: other}}]")
    assert outputs(wf.resume(from_step="ask"))["ask"] == "reply 2" and wf.notes == ["a", "b", "b"]


def test_from_a_step_in_a_repeat_keeps_only_what_came_before_it_in_the_first_round(wf):
    wf.run(f"steps: [{{id: loop, repeat: {{max: 2, until: round == 2, steps: [{A}, {B}]}}}}]")
    wf.resume(from_step="b")
    assert wf.notes[4:] == ["b", "a", "b"]


def test_a_run_that_timed_out_gets_its_time_again(wf):
    wait = "{id: wait, run: 'test -e \"$WF_PROJECT/go\" || sleep 60', continue_on_error: true}"
    wf.run(f"{{timeout: 2s, steps: [{A}, {wait}]}}", ends="timed_out")
    wf.write("go", "")
    assert wf.resume()["errors"] == [] and wf.notes == ["a"]


def test_a_resume_that_makes_no_sense_is_refused(wf):
    wf.run("steps: [{id: label, template: x}]")
    with pytest.raises(UsageError, match="succeeded"):
        wf.resume()
    with pytest.raises(UsageError, match='Did you mean "label"'):
        wf.resume(from_step="lable")


def test_a_resume_keeps_the_runs_inputs_and_options(wf):
    each = "{id: a, for_each: inputs.rows, template: '{{ item }}'}"
    wf.run(pipeline(each, top="inputs: {rows: array},"), inputs={"rows": [1, 2]}, limit=1, ends="failed")
    wf.mend("last")
    assert outputs(wf.resume())["a"] == [1]


def test_a_file_is_read_again_if_a_person_changed_it_and_kept_if_the_run_removed_it(wf):
    for name in ("changed", "gone"):
        wf.write(f"{name}.txt", "old")
    stop_at_last(wf, "{id: changed, read: changed.txt}", "{id: gone, read: gone.txt}", REMOVE)
    was = (wf.root / "changed.txt").stat()
    wf.write("changed.txt", "new")
    os.utime(wf.root / "changed.txt", ns=(was.st_atime_ns, was.st_mtime_ns))
    assert outputs(wf.resume()) == {"changed": "new", "gone": "old", "tidy": "", "last": "last"}


def test_a_file_that_a_person_removed_is_missed(wf):
    wf.write("gone.txt", "old")
    stop_at_last(wf, "{id: gone, read: gone.txt}")
    (wf.root / "gone.txt").unlink()
    assert "no such file" in wf.resume(ends="failed")["steps"]["gone"]["error"]


def test_a_path_that_was_edited_to_nothing_does_not_keep_the_old_file(wf):
    wf.write("rows.txt", "old")
    stop_at_last(wf, "{id: a, read: rows.txt}")
    wf.edit("rows.txt", "rwos.txt")
    assert "rwos.txt" in wf.resume(ends="failed")["steps"]["a"]["error"]


def test_a_file_is_written_again_when_an_edit_is_taken_back(wf):
    wf.run(pipeline("{id: save, input: one, write: out.json}"), ends="failed")
    for old, new in [("one", "two"), ("two", "one")]:
        wf.edit(old, new)
        wf.resume(ends="failed")
    assert json.loads((wf.root / "out.json").read_text()) == "one"


def test_a_lost_artifact_is_made_again_from_the_journal(wf):
    first = stop_at_last(wf, A)
    wf.write(first["steps"]["a"]["artifact"]["uri"], '{"torn')
    assert outputs(wf.resume())["a"] == "a" and wf.notes == ["last"]


class TestStores:
    @pytest.fixture(autouse=True)
    def pets(self, wf):
        wf.configure(stores={"pets": {"key": "id"}})

    def test_nothing_is_written_twice(self, wf):
        stop_at_last(
            wf,
            "{id: make, store: {name: pets, op: create, data: {id: cat}}}",
            "{id: save, template: {id: dog, age: 1}, save_to: pets}",
            "{id: grow, store: {name: pets, op: update, key: dog, data: {age: 2}}}",
        )
        wf.edit(LAST, "{id: look, store: pets}")
        assert wf.resume()["output"] == [{"id": "cat"}, {"id": "dog", "age": 2}]

    def test_what_the_run_wrote_later_is_no_change_of_input(self, wf):
        look = "{id: look, needs: [], python: 'tools:note', input: '{{ stores.pets.data }}'}"
        stop_at_last(wf, A, look, "{id: save, needs: [a, look], template: {id: cat}, save_to: pets}")
        wf.edit("input: a", "input: new")
        assert outputs(wf.resume())["look"] == [] and wf.notes == ["new", "last"]

    def test_a_changed_write_reaches_the_steps_that_read_after_it(self, wf):
        save = "{id: save, template: {id: cat, age: 1}, save_to: pets}"
        stop_at_last(wf, save, "{id: step, store: pets}", "{id: name, template: '{{ stores.pets.data }}'}")
        wf.edit("age: 1", "age: 2")
        seen = outputs(wf.resume())
        assert seen["step"] == seen["name"] == [{"id": "cat", "age": 2}]

    def test_a_step_that_failed_on_a_store_sees_it_as_it_is_now(self, wf):
        failed = wf.run("steps: [{id: look, template: '{{ stores.pets.data[0].id }}'}]", ends="failed")
        wf.pipeline("steps: [{id: save, template: {id: cat}, save_to: pets}]", "fill")
        run_pipeline("fill", project=wf.root)
        assert wf.resume(run=failed["run_id"])["output"] == "cat"


def test_an_input_that_became_required_since_is_named_with_a_remedy_that_a_resume_has(wf):
    wf.run(f"steps: [{LAST}]", ends="failed")
    wf.edit("steps:", "inputs: {team: {type: string}}\nsteps:")
    with pytest.raises(UsageError, match=r'"team". Give it a default'):
        wf.resume()
