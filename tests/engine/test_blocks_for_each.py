"""Each item goes through a block's steps on its own."""

import itertools
import threading

import pytest

from tests.support.chat_server import Response
from tests.support.project import statuses
from wf_defs import UsageError

TWO_CALLS = "steps: [{id: b, prompt: 'b {{ item }}'}, {id: c, prompt: 'c {{ input }}'}]"
GATED = """
    steps:
      - id: each
        for_each: [x, y]
        steps:
          - {id: make, run: [sh, -c, 'echo "$0" >> made; echo "$0" >> "$WF_PROJECT/ran"', "{{ item }}"]}
          - {id: gate, approve: "Keep {{ item }}?"}
          - {id: look, run: cat made}
"""


@pytest.fixture
def echo(server):
    server.respond = lambda call: f"<{call.text}>"


def test_a_row_overtakes_a_slow_one_and_takes_its_own_branch(wf, server):
    overtaken = threading.Event()

    def respond(call):
        if call.text == "reply 1":
            overtaken.set()
        if call.text == "label 0" and not overtaken.is_set():
            return Response(status=503)
        return {"odd": call.text == "label 1"} if call.schema else call.text

    server.respond = respond
    result = wf.run("""
        steps:
          - id: each
            for_each: [{n: 0}, {n: 1}]
            steps:
              - {id: label, prompt: "label {{ item.n }}", fields: {odd: boolean}}
              - {id: reply, if: steps.label.output.odd, prompt: "reply {{ item.n }}"}
            output: {reply: "{{ steps.reply.output }}"}
            merge: true
    """)
    assert result["output"] == [{"n": 0, "reply": None}, {"n": 1, "reply": "reply 1"}]
    assert result["steps"]["reply"]["items"] == {"succeeded": 1, "skipped": 1}
    assert (result["steps"]["each"]["usage"]["calls"], result["steps"]["label"]["usage"]["calls"]) == (3, 2)
    assert [(each["step"], each["prompt"]) for each in wf.attempts(result, "each", 1)] == [
        ("label", "label 1"),
        ("reply", "reply 1"),
        ("each", None),
    ]


def test_rounds_are_an_items_own_and_a_higher_max_goes_on_from_the_last(wf, server):
    server.respond = lambda call: {"good": call.text in ("0 1", "1 3")}
    judge = "{id: judge, prompt: '{{ item }} {{ round }}', fields: {good: boolean}}"
    rounds = f"{{max: 2, until: steps.judge.output.good, steps: [{judge}]}}"
    result = wf.run(f"steps: [{{id: a, for_each: [0, 1], repeat: {rounds}}}]", ends="failed")
    assert "item 1 (1): `until: steps.judge.output.good` did not hold after 2" in result["steps"]["a"]["error"]
    wf.edit("max: 2", "max: 3")
    assert wf.resume()["output"] == [{"good": True}] * 2
    assert sorted(call.text for call in server.calls) == ["0 1", "1 1", "1 2", "1 3"]


def test_blocks_nest_and_see_all_that_is_around_them(wf, server, echo):
    wf.pipeline("""
        inputs: {mark: {default: "!"}}
        steps:
          - {id: word, template: hi}
          - id: outer
            for_each: [[1, 2], [3]]
            steps:
              - {id: size, template: "{{ input | length }}", set: size}
              - id: inner
                for_each: item
                steps: [{id: ask, prompt: "{{ steps.word.output }} {{ item }}/{{ vars.size }}{{ inputs.mark }}"}]
    """)
    for reused in (0, 3):
        result = wf.run()
        assert result["output"] == [["<hi 1/2!>", "<hi 2/2!>"], ["<hi 3/1!>"]]
        assert (result["usage"]["reused"], len(server.calls)) == (reused, 3)
    assert [(each["item"], each["inner_items"]) for each in wf.attempts(result, "ask")] in (
        [(0, [0]), (0, [1]), (1, [0])],
        [(0, [1]), (0, [0]), (1, [0])],
    )


def test_equal_rows_are_separate_samples_through_a_stop_and_another_run(wf, server):
    server.respond = lambda call: f"vote {call.number}"
    votes = "{id: a, for_each: range(40), concurrency: 3, steps: [{id: b, prompt: Vote}]}"
    wf.run(f"{{budget: {{calls: 25}}, steps: [{votes}]}}", ends="failed")
    wf.edit("calls: 25", "calls: 40")
    first = wf.resume()["output"]
    assert len(set(first)) == len(server.calls) == 40
    assert wf.run()["output"] == first and len(server.calls) == 40


def test_at_temperature_zero_items_share_an_answer(wf, server):
    wf.configure(agents={"cold": {"provider": "main", "temperature": 0}})
    wf.run("steps: [{id: a, for_each: range(9), steps: [{id: b, agent: cold, prompt: Same}]}]")
    assert len(server.calls) == 1


def test_a_budget_stops_items_half_way_and_moved_rows_go_on_from_there(wf, server, echo):
    result = wf.run(f"{{budget: {{calls: 5}}, steps: [{{id: a, for_each: [1, 2, 3, 4], {TWO_CALLS}}}]}}", ends="failed")
    assert "budget is spent" in result["steps"]["a"]["error"] and len(server.calls) == 5
    wf.edit("calls: 5", "calls: 10")
    wf.edit("[1, 2, 3, 4]", "[0, 4, 3, 2, 1]")
    result = wf.resume()
    assert result["output"] == [f"<c <b {n}>>" for n in (0, 4, 3, 2, 1)] and len(server.calls) == 10
    assert [each["prompt"] for each in wf.attempts(result, "b", 4)] == ["b 1"]


def test_a_called_pipelines_budget_holds_for_each_item(wf, server):
    ask = "{id: ask, for_each: range(inputs.n), prompt: '{{ inputs.n }} {{ item }}'}"
    wf.pipeline(f"{{inputs: {{n: integer}}, budget: {{calls: 2}}, steps: [{ask}]}}", "child")
    result = wf.run("steps: [{id: a, for_each: [2, 3, 1], call: child, with: {n: '{{ item }}'}, tolerate: 1}]")
    assert [each and len(each) for each in result["output"]] == [2, None, 1] and len(server.calls) == 5
    assert 'The budget of "a" is spent' in result["warnings"][0]["message"]


def test_each_item_has_a_folder_and_a_gate(wf):
    result = wf.run(GATED, ends="waiting")
    assert statuses(result) == {"each": "waiting", "make": "succeeded", "gate": "waiting", "look": "not_run"}
    assert "asks about item 1: Keep y?" in wf.folder.wf("approve", "--item", "0", exits=3).stderr
    assert "These are: 1." in wf.folder.wf("approve", "--item", "0", exits=2).stderr
    wf.edit("[x, y]", "[y, z]")
    assert wf.resume(approve=True, ends="waiting")["steps"]["each"]["items"] == {"succeeded": 1, "waiting": 1}
    assert wf.resume(approve=True)["output"] == ["y", "z"]
    assert (wf.root / "ran").read_text().split() == ["x", "y", "z"]


def test_a_rejection_fails_only_its_item_and_a_resume_asks_again(wf):
    wf.run(GATED, ends="waiting")
    assert "will fail" in wf.folder.wf("approve", "--item", "0", "--reject", "--note", "no", exits=3).stderr
    result = wf.resume(approve=True, ends="failed")
    assert 'Step "gate" failed: Rejected: no' in result["errors"][0]["message"]
    assert result["steps"]["each"]["items"] == {"succeeded": 1, "failed": 1}
    wf.resume(ends="waiting")
    assert wf.resume(approve=True)["output"] == ["x", "y"]


def test_an_answer_tries_no_failed_item_again(wf):
    wf.spoil("x")
    inner = "[{id: work, python: 'tools:check'}, {id: gate, approve: Sure}]"
    wf.run(f"steps: [{{id: a, for_each: [x, y], tolerate: 1, steps: {inner}}}]", ends="waiting")
    wf.mend("x")
    assert wf.resume(approve=True)["output"] == [None, {"approved": True, "note": ""}] and wf.notes == ["x", "y"]


def test_a_failure_that_an_item_goes_on_from_is_told(wf):
    wf.spoil("x")
    inner = "[{id: work, python: 'tools:check', continue_on_error: true}, {id: end, template: done}]"
    result = wf.run(f"steps: [{{id: a, for_each: [x, y], steps: {inner}}}]")
    assert result["output"] == ["done"] * 2 and 'Step "work" failed for 1' in result["warnings"][0]["message"]


def test_from_an_inner_step_keeps_the_steps_before_it(wf, server):
    replies = itertools.count()
    server.respond = lambda call: str(next(replies))
    wf.run(f"steps: [{{id: a, for_each: [1], {TWO_CALLS}}}]")
    assert wf.resume(from_step="c")["output"] == ["2"]
    assert [call.text for call in server.calls] == ["b 1", "c 0", "c 0"]


def test_an_edit_and_its_undoing_leave_the_first_files(wf):
    inner = "[{id: save, input: first, write: '{{ item }}.txt'}, {id: gate, approve: Sure, input: 1}]"
    wf.run(f"steps: [{{id: a, for_each: [x], steps: {inner}}}]", ends="waiting")
    wf.edit("first", "second")
    wf.resume(ends="waiting")
    wf.edit("second", "first")
    wf.resume(approve=True)
    assert (wf.root / "x.txt").read_text().strip() == "first"


@pytest.mark.parametrize("in_block", [True, False])
def test_a_file_that_an_item_wrote_back_is_not_revised_twice(wf, server, echo, in_block):
    each = "" if in_block else ", for_each: [x, y]"
    steps = f"""
        {{id: old, read: '{{{{ item }}}}.txt'{each}}},
        {{id: new, prompt: '{{{{ input{"" if in_block else "[index]"} | trim }}}}'{each}}},
        {{id: save, write: '{{{{ item }}}}.txt', input: '{{{{ input{"" if in_block else "[index]"} }}}}'{each}}}
    """
    steps = f"{{id: a, for_each: [x, y], steps: [{steps}]}}" if in_block else steps
    for name in "xy":
        wf.write(f"{name}.txt", name)
    wf.run(f"{{steps: [{steps}, {{id: gate, approve: Sure}}]}}", ends="waiting")
    wf.resume(ends="waiting")
    assert (len(server.calls), (wf.root / "x.txt").read_text().strip()) == (2, "<x>")
    wf.write("y.txt", "by hand")
    wf.resume(ends="waiting")
    assert (len(server.calls), (wf.root / "y.txt").read_text().strip()) == (3, "<by hand>")


@pytest.mark.parametrize(
    ("before", "inside"),
    [
        ("{id: put, template: {id: 1, is: old}, save_to: s},", "{id: get, store: {name: s, op: read}}"),
        ("", "{id: put, template: {id: 1, is: old}, save_to: s}, {id: get, input: 1, store: {name: s, op: read}}"),
        ("", "{id: get, input: pipeline_input, template: '{{ input }}'}"),
        ("", "{id: get, template: '{{ env.WORD }}'}"),
    ],
)
def test_a_resume_follows_an_edit_that_no_template_of_the_block_names(wf, before, inside):
    wf.configure(stores={"s": {"key": "id"}})
    steps = f"[{before} {{id: a, for_each: [x], steps: [{inside}]}}, {{id: gate, approve: Sure}}]"
    wf.run(
        f"inputs: {{word: {{default: old}}}}\nenv: {{WORD: '{{{{ inputs.word }}}}'}}\nsteps: {steps}", ends="waiting"
    )
    wf.edit(*(("is: old", "is: new") if "save_to" in steps else ("default: old", "default: new")))
    assert "new" in str(wf.resume(ends="waiting")["steps"]["a"]["output"])


def test_a_row_whose_last_step_is_skipped_is_merged_with_nothing(wf):
    inner = "[{id: b, if: item.n, template: {m: 2}}]"
    result = wf.run(f"steps: [{{id: a, for_each: [{{n: 0}}, {{n: 1}}], merge: true, steps: {inner}}}]")
    assert result["output"] == [{"n": 0}, {"n": 1, "m": 2}]


def test_an_output_without_braces_is_refused(wf):
    with pytest.raises(UsageError, match=r"very text steps\.b\.output"):
        wf.run("steps: [{id: a, for_each: [x], steps: [{id: b, prompt: x}], output: {said: steps.b.output}}]")


def test_a_timeout_is_for_each_item(wf):
    text = "steps: [{id: a, for_each: [0, 30], timeout: 4s, tolerate: 1, steps: [{id: b, run: [sleep, '{{ item }}']}]}]"
    result = wf.run(text)
    assert result["output"] == ["", None] and "Timed out after 4 s" in result["warnings"][0]["message"]


def test_a_preview_counts_every_inner_call_and_makes_none(wf, server):
    result = wf.run(f"steps: [{{id: a, for_each: range(7), {TWO_CALLS}}}]", preview=True)
    assert (result["usage"]["calls"], server.calls) == (14, [])


@pytest.mark.parametrize(
    ("steps", "says"),
    [
        (f"{{id: a, {TWO_CALLS}}}", "`steps` needs a `for_each`"),
        (f"{{id: a, for_each: [1], {TWO_CALLS}}}, {{id: d, template: '{{{{ steps.b.output }}}}'}}", "has its own"),
        (f"{{id: a, for_each: [1], {TWO_CALLS}, output: '{{{{ steps.x.output }}}}'}}", "reads steps.x"),
        (f"{{id: a, for_each: [1], {TWO_CALLS}, merge: true}}", "needs an output with fields"),
        ("{id: a, for_each: [1], steps: [{id: b, prompt: x, needs: [z]}]}", 'no step "z"'),
        ("{id: a, for_each: [1], approve: Sure}", "put the step under `steps`"),
        ("{id: a, run: ls, workspace: item}", "needs a `for_each`"),
    ],
)
def test_mistakes_are_found_before_anything_runs(wf, steps, says):
    with pytest.raises(UsageError, match=says):
        wf.run(f"steps: [{steps}]")
