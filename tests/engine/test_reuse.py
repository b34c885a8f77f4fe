"""No answer is paid for twice."""

import contextlib
import itertools

import pytest

from wf_defs.engine.calls.reuse import Asker, Reuse, Uses
from wf_defs.engine.items.row_names import row_id
from wf_resources.journal.records import Answer
from wf_resources.storage.corrections import Correction, Corrections


def answer(number, step="ask", sample=0, run="earlier"):
    return Answer(number, run, step, "question", sample, 0, 0, None, "{}")


def uses(*recorded):
    return Uses(lambda: recorded)


def taken(answers, items=1, step="ask", held=None, unfit=(), deterministic=False, **rules):
    """The id of the answer that each of so many equal questions gets."""
    reuse = Reuse(held or uses(), "this", {"ask", "other"}, **{"across_runs": True, "afresh_after": None, **rules})
    offer = reuse.candidates(answers)
    found = [
        reuse.take(offer, asker, lambda each: each.id not in unfit, lambda _, at: at < items, shared=deterministic)
        for asker in (Asker(step, "", sample) for sample in range(items))
    ]
    return [each and each.answer.id for each in found]


@pytest.mark.parametrize(
    ("answers", "rules", "expected"),
    [
        pytest.param([answer(1), answer(2)], {}, [2], id="the newest wins"),
        pytest.param([answer(1, run="this"), answer(2)], {}, [1], id="a run keeps its own"),
        pytest.param([answer(1), answer(2)], {"unfit": [2]}, [1], id="one that no longer fits is passed over"),
        pytest.param([answer(1, sample=1), answer(2)], {}, [2, 1, None], id="samples keep their places"),
        pytest.param([answer(1), answer(2)], {}, [2, None], id="an older try is no second sample"),
        pytest.param([answer(1)], {"deterministic": True}, [1, 1], id="temperature 0 needs one"),
        pytest.param([answer(1, "old"), answer(2, "old", 1)], {}, [1, 2], id="a renamed step keeps its samples"),
        pytest.param([answer(1), answer(2, "other")], {}, [1], id="its own place comes first"),
        pytest.param([answer(1, "other", run="this")], {}, [None], id="another step's sample is not shared"),
        pytest.param([answer(1)], {"across_runs": False}, [None], id="fresh takes none of another run"),
        pytest.param([answer(1, run="this")], {"across_runs": False}, [1], id="fresh still resumes"),
        pytest.param([answer(1, run="this"), answer(3)], {"afresh_after": 2}, [None], id="from forgets"),
        pytest.param([answer(3, run="this")], {"afresh_after": 2}, [3], id="from keeps what came after it"),
    ],
)
def test_which_answer_an_item_takes(answers, rules, expected):
    assert taken(answers, len(expected), **rules) == expected


@pytest.mark.parametrize("recorded", [[], [(1, "renamed", None, 0)]])
def test_one_answer_serves_one_step_of_a_run(recorded):
    held = uses(*recorded)
    assert [taken([answer(1)], step=step, held=held) for step in ("ask", "other")] == [[1], [None]]


def test_a_resume_keeps_the_answer_that_it_took_although_there_is_a_newer():
    assert taken([answer(1), answer(2)], held=uses((1, "ask", None, 0))) == [1]


@pytest.fixture
def numbered(server):
    server.respond = lambda call: f"reply {call.number}"


def test_equal_prompts_are_samples_and_each_is_reused(wf, server, numbered):
    first = wf.run("steps: [{id: ask, for_each: [1, 2, 3], prompt: Pick a colour}]")
    again = wf.run()
    assert len(set(first["output"])) == 3 and again["output"] == first["output"]
    assert (again["usage"]["calls"], again["usage"]["reused"], len(server.calls)) == (0, 3, 3)
    assert again["usage"]["saved_tokens"] == first["usage"]["input_tokens"] + first["usage"]["output_tokens"]
    assert {each["reused_from"] for each in wf.attempts(again, "ask")} == {first["run_id"]}


@pytest.mark.parametrize(("reuse", "calls"), [("true", 2), ("false", 4)])
def test_at_temperature_zero_equal_prompts_share_an_answer_unless_reuse_is_off(wf, server, numbered, reuse, calls):
    wf.configure(agents={"cold": {"provider": "main", "temperature": 0}})
    result = wf.run(
        f"steps: [{{id: a, agent: cold, for_each: [x, y, x, x], prompt: '{{{{ item }}}}', reuse: {reuse}}}]"
    )
    assert len(set(result["output"])) == len(server.calls) == calls


def test_equal_prompts_still_share_an_answer_when_the_first_was_corrected(wf, server, numbered):
    wf.configure(agents={"cold": {"provider": "main", "temperature": 0}})
    with contextlib.closing(Corrections(wf.root)) as corrections:
        corrections.change("main", "a", None, [Correction(row=row_id(1, None), output="by hand")])
    result = wf.run("steps: [{id: a, agent: cold, for_each: [1, 2, 3, 4], prompt: Pick a colour}]")
    assert (result["output"], len(server.calls)) == (["by hand", "reply 1", "reply 1", "reply 1"], 1)


def test_fresh_asks_again_and_later_runs_take_its_answer(wf, numbered):
    wf.pipeline("steps: [{id: ask, prompt: Hello}]")
    assert [wf.run(fresh=fresh)["output"] for fresh in (False, True, False)] == ["reply 1", "reply 2", "reply 2"]


def test_only_chat_calls_that_allow_it_are_reused_by_another_run(wf, server):
    wf.pipeline("steps: [{id: a, python: 'tools:note', input: 1}, {id: b, prompt: Hello, reuse: false}]")
    wf.run()
    wf.run()
    assert (wf.notes, len(server.calls)) == ([1, 1], 2)


def test_a_full_run_pays_only_for_what_its_trial_left_out(wf, server):
    wf.pipeline("steps: [{id: ask, for_each: [a, b, c], prompt: '{{ item }}'}, {id: save, write: out.json}]")
    assert wf.run(limit=2)["output"] == "out.trial.json" and not (wf.root / "out.json").exists()
    assert wf.run()["output"] == "out.json"
    assert sorted(call.text for call in server.calls) == ["a", "b", "c"]


def test_a_repaired_answer_is_reused_without_its_repair(wf, server):
    server.respond = lambda call: {"n": "one" if call.number == 1 else 1}
    wf.run("steps: [{id: ask, prompt: Count, fields: {n: integer}}]")
    assert wf.run()["output"] == {"n": 1} and len(server.calls) == 2


def test_a_stricter_expect_asks_again_only_where_it_fails(wf, server):
    replies = itertools.chain([{"n": 1}, {"n": 5}], itertools.repeat({"n": 9}))
    server.respond = lambda call: next(replies)
    wf.run("steps: [{id: ask, for_each: [a, b], concurrency: 1, prompt: '{{ item }}', fields: {n: integer}}]")
    wf.edit("fields:", "expect: output.n > 2, fields:")
    assert wf.run()["output"] == [{"n": 9}, {"n": 5}] and len(server.calls) == 3


def test_rounds_with_equal_prompts_are_separate_samples(wf, server, numbered):
    wf.pipeline("steps: [{id: loop, repeat: {max: 2, until: round == 2, steps: [{id: ask, prompt: Again}]}}]")
    assert [wf.run()["output"] for _ in range(2)] == ["reply 2"] * 2 and len(server.calls) == 2
