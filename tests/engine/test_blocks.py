"""`repeat` and `call`."""

import pytest

from tests.support.project import statuses
from tests.support.runs import outputs

DOUBLE = """
    inputs: {n: integer, by: {default: 2}}
    steps: [{id: times, template: "{{ inputs.n * inputs.by }}", set: product}]
"""


def test_each_round_sees_the_last_and_later_steps_see_the_final_one(wf):
    result = wf.run("""
        steps:
          - {id: seed, template: "-"}
          - id: loop
            repeat:
              max: 4
              until: steps.grow.output | length == 4
              steps: [{id: grow, template: "{{ last.grow.output if last else input }}{{ round }}"}]
          - {id: after, template: ["{{ input }}", "{{ steps.grow.output }}"]}
    """)
    assert outputs(result) == {"seed": "-", "loop": "-123", "grow": "-123", "after": ["-123", "-123"]}
    assert [each["round"] for each in wf.attempts(result, "grow")] == [1, 2, 3]


def test_a_variable_carries_over_from_round_to_round(wf):
    result = wf.run("""
        steps:
          - id: loop
            repeat:
              max: 3
              until: vars.sum > 2
              steps: [{id: add, template: "{{ vars.sum | default(0) + round }}", set: sum}]
    """)
    assert result["variables"] == {"sum": 3}


def test_a_step_that_the_last_round_skipped_is_skipped(wf):
    result = wf.run("""
        steps:
          - {id: loop, repeat: {max: 2, until: round == 2, steps: [{id: once, if: round == 1, template: x}]}}
          - {id: after, template: "{{ steps.once.output }}"}
    """)
    assert (statuses(result)["once"], result["output"]) == ("skipped", None)


def test_an_inner_repeat_starts_over_in_each_outer_round(wf):
    wf.run("""
        steps:
          - id: outer
            repeat:
              max: 2
              until: round == 2
              steps:
                - {id: lap, template: "{{ round }}"}
                - id: inner
                  repeat:
                    max: 2
                    until: round + steps.lap.output == 3
                    steps: [{id: note, python: "tools:note", input: "{{ [steps.lap.output, round, last is none] }}"}]
    """)
    assert wf.notes == [[1, 1, True], [1, 2, False], [2, 1, True]]


@pytest.mark.parametrize(
    ("until", "step", "says", "rounds"),
    [
        ("false", "", "did not hold after 2 of 2 rounds", [1, 2]),
        ("false", "expect: output > 5,", 'Step "a" failed in round 1', [1]),
        ("1 / 0", "", "`until` failed in round 1", [1]),
    ],
)
def test_a_repeat_that_fails_says_why(wf, until, step, says, rounds):
    steps = f"[{{id: a, {step} python: 'tools:note', input: '{{{{ round }}}}'}}]"
    result = wf.run(f"steps: [{{id: loop, repeat: {{max: 2, until: {until}, steps: {steps}}}}}]", ends="failed")
    assert says in result["steps"]["loop"]["error"] and wf.notes == rounds


def test_a_round_can_judge_a_step_that_may_fail(wf):
    result = wf.run("""
        steps:
          - id: loop
            repeat:
              max: 3
              until: steps.test.status == "succeeded"
              steps: [{id: test, run: [test, "{{ round }}", "=", "2"], continue_on_error: true}]
    """)
    assert (result["steps"]["test"]["status"], result["steps"]["test"]["round"]) == ("succeeded", 2)


@pytest.fixture(params=["call: other", "repeat: {max: 2, until: true, steps: STEPS}"], ids=["call", "repeat"])
def block(request, wf):
    """Gives the key of a block with these steps."""

    def key(steps):
        wf.pipeline(f"steps: {steps}", "other")
        return request.param.replace("STEPS", steps)

    return key


def test_a_skipped_block_skips_its_steps(wf, block):
    key = block("[{id: a, always: true, template: x}]")
    result = wf.run(f"steps: [{{id: block, if: false, {key}}}, {{id: after, template: x}}]")
    assert list(statuses(result).values()) == ["skipped", "skipped", "succeeded"]


def test_a_block_that_may_fail_stops_only_its_own_steps(wf, block):
    key = block("[{id: a, run: exit 1}, {id: b, template: x}, {id: c, always: true, template: x}]")
    result = wf.run(f"steps: [{{id: block, continue_on_error: true, {key}}}, {{id: after, template: x}}]")
    assert list(statuses(result).values()) == ["failed", "failed", "not_run", "succeeded", "succeeded"]


def test_an_always_block_runs_whole_after_a_failure(wf, block):
    key = block("[{id: a, template: x}, {id: b, template: y}]")
    result = wf.run(f"steps: [{{id: bad, run: exit 1}}, {{id: block, always: true, {key}}}]", ends="failed")
    assert outputs(result)["block"] == "y"


def test_a_block_that_never_began_has_nothing_to_tidy(wf, block):
    key = block("[{id: a, always: true, template: x}]")
    result = wf.run(f"steps: [{{id: bad, run: exit 1}}, {{id: block, {key}}}]", ends="failed")
    assert list(statuses(result).values()) == ["failed", "not_run", "not_run"]


def test_a_blocks_output_is_shaped_checked_and_set_like_any_other(wf, block):
    key = block("[{id: a, template: {size: BIG}}]")
    keys = "fields: {size: [big, small]}, expect: output.size == 'big' and input == 7, set: found"
    result = wf.run(f"steps: [{{id: seven, template: 7}}, {{id: block, {keys}, {key}}}]")
    assert result["variables"] == {"found": {"size": "big"}}


def test_retries_on_a_block_are_not_ignored_in_silence(wf, block):
    [warning] = wf.run(f"steps: [{{id: block, retries: 1, {block('[{id: a, template: x}]')}}}]")["warnings"]
    assert "Give `retries` to the steps in it" in warning["message"]


def test_the_steps_of_a_repeat_get_its_env(wf):
    text = "steps: [{id: loop, env: {MODE: quick}, repeat: {max: 1, until: true, steps: [{id: a, run: echo $MODE}]}}]"
    assert wf.run(text)["output"] == "quick"


def test_calls_nest_and_keep_their_names_apart(wf):
    wf.pipeline(DOUBLE, "double")
    wf.pipeline(
        """
        inputs: {n: integer}
        steps: [{id: times, call: double, with: {n: "{{ inputs.n }}", by: 10}}]
        output: {from: "{{ run.pipeline }}", n: "{{ steps.times.output }}"}
        """,
        "middle",
    )
    result = wf.run("""
        steps:
          - {id: times, call: double, with: {n: 2}}
          - {id: more, call: middle, with: {n: "{{ input }}"}}
    """)
    assert list(result["steps"]) == ["times", "times.times", "more", "more.times", "more.times.times"]
    assert (result["output"], result["variables"]) == ({"from": "middle", "n": 40}, {})


def test_a_call_in_a_repeat_gets_each_rounds_inputs(wf):
    wf.pipeline(DOUBLE, "double")
    result = wf.run("""
        steps:
          - id: loop
            repeat:
              max: 3
              until: steps.sub.output > 2
              steps: [{id: sub, call: double, with: {n: "{{ last.sub.output if last else 1 }}"}}]
    """)
    assert outputs(result) == {"loop": 4, "sub": 4, "sub.times": 4}


@pytest.mark.parametrize(("given", "ends"), [("../outside.txt", "succeeded"), ("{{ input }}", "failed")])
def test_a_path_that_a_caller_made_from_an_output_cannot_leave_the_project(wf, given, ends):
    wf.write("../outside.txt", "text")
    wf.pipeline("{inputs: {path: string}, steps: [{id: file, read: '{{ inputs.path }}'}]}", "other")
    wf.run(
        f"steps: [{{id: a, template: ../outside.txt}}, {{id: sub, call: other, with: {{path: '{given}'}}}}]", ends=ends
    )


def test_a_called_pipelines_inputs_are_checked_before_its_first_step(wf):
    wf.pipeline(DOUBLE, "double")
    text = "steps: [{id: a, python: 'tools:note', input: two}, {id: sub, call: double, with: {n: '{{ input }}'}}]"
    result = wf.run(text, ends="failed")
    assert '"n" must be an integer' in result["steps"]["sub"]["error"] and statuses(result)["sub.times"] == "not_run"
