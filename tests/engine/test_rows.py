"""Which rows a step takes, what they are known by, and lists too long to hold."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.chat_server import Response
from wf_defs import UsageError
from wf_defs.engine.items.row_names import row_id
from wf_defs.engine.items.tasks import Tasks
from wf_defs.engine.steps.reading import spread
from wf_defs.spec.templates import evaluate, render
from wf_resources.storage import rows as stored_rows
from wf_resources.values import LongList, digest, digest_large, encode

READ = "{id: rows, read: rows.jsonl}"


def write_rows(wf, rows):
    wf.write("rows.jsonl", "".join(json.dumps(row) + "\n" for row in rows))


@pytest.fixture
def short_is_long(monkeypatch):
    """Twenty rows are then too many to hold, in three chunks."""
    for module in ("wf_resources.storage.rows", "wf_defs.spec.templating.streaming"):
        monkeypatch.setattr(f"{module}.LONGEST_HELD", 500)
    for module in ("items.outcomes", "steps.reading"):
        monkeypatch.setattr(f"wf_defs.engine.{module}.LONGEST_HELD", 500)
    monkeypatch.setattr(stored_rows, "_CHUNK_BYTES", 100)


@pytest.mark.parametrize(("merge", "expected"), [("", [None, 2]), (", merge: twice", [{"n": 0}, {"n": 1, "twice": 2}])])
def test_an_item_that_where_leaves_out_keeps_its_place(wf, merge, expected):
    step = f"{{id: a, for_each: [{{n: 0}}, {{n: 1}}], where: item.n, template: '{{{{ 2 // item.n }}}}'{merge}}}"
    result = wf.run(f"steps: [{step}]")
    assert (result["output"], result["steps"]["a"]["items"]) == (expected, {"succeeded": 1, "skipped": 1})


def test_a_trial_counts_only_items_that_are_done(wf):
    wf.pipeline("steps: [{id: a, for_each: range(100), where: item is odd, template: '{{ index }}'}]")
    assert wf.run(limit=2)["output"] == [None, 1, None, 3]
    sample = wf.run(sample=5)["output"]
    assert [index // 20 for index in sample] == [0, 1, 2, 3, 4] and all(index % 2 for index in sample)


@given(st.integers(1, 500), st.integers(1, 50))
def test_a_sample_has_different_items_in_order(count, size):
    picked = spread(count, size)
    assert picked == sorted(set(picked)) == spread(count, size) and len(picked) == min(count, size)
    assert picked[0] >= 0 and picked[-1] < count


@given(st.lists(st.integers(0, 5), max_size=30))
def test_equal_tasks_are_numbered_and_their_digest_is_that_of_format_1(values):
    tasks, questions = Tasks(), [digest(value) for value in values]
    for value, question in zip(values, questions, strict=True):
        tasks.add(question, row_id(value, None))
    tasks.close()
    expected = [values[:index].count(value) for index, value in enumerate(values)]
    assert [(each.sample, each.occurrence) for each in map(tasks.ref, range(len(values)))] == [(n, n) for n in expected]
    assert tasks.digest == digest_large(questions)


def test_allowed_values_come_from_a_step_or_from_the_item(wf, server):
    wf.run("""
        steps:
          - {id: labels, template: [cat, dog]}
          - id: a
            for_each: [[1, 2], [3]]
            prompt: Pick
            fields: {pet: ["{{ steps.labels.output }}", other], n: "{{ item }}"}
    """)
    allowed = sorted([part["enum"] for part in call.schema["properties"].values()] for call in server.calls)
    assert allowed == [[["cat", "dog", "other"], [1, 2]], [["cat", "dog", "other"], [3]]]


@pytest.mark.parametrize(("labels", "says"), [("[]", "no allowed value"), ("[{a: 1}]", "map"), ("cat", "gives text")])
def test_unfit_allowed_values_cost_nothing(wf, server, labels, says):
    text = f"steps: [{{id: l, template: {labels}}}, {{id: a, prompt: x, fields: {{pet: '{{{{ steps.l.output }}}}'}}}}]"
    assert says in wf.run(text, ends="failed")["steps"]["a"]["error"] and not server.calls


def test_a_step_that_cannot_succeed_stops_and_its_finished_rows_stay(wf, server):
    server.respond = lambda call: {"n": 1} if call.text == "0" else "no"
    text = "steps: [{id: a, for_each: range(2000), prompt: '{{ item }}', fields: {n: integer}}]"
    result = wf.run(text, ends="failed")
    assert "the step was stopped" in result["steps"]["a"]["error"] and len(server.calls) < 150
    assert wf.attempts(result, "a", 0)[0]["output"] == {"n": 1}


def test_a_step_that_may_still_succeed_goes_on(wf, server):
    server.respond = lambda call: Response(finish_reason="length") if int(call.text) < 30 else "ok"
    result = wf.run("steps: [{id: a, for_each: range(60), prompt: '{{ item }}', retries: 0, tolerate: 50%}]")
    assert result["output"] == [None] * 30 + ["ok"] * 30


def test_every_failure_is_on_record_with_its_row(wf):
    write_rows(wf, [{"text": "x", "ID": f"r{n}"} for n in range(9)])
    step = "{id: a, for_each: steps.rows.output, key: id, template: '{{ item[item.id] }}'}"
    error = wf.run(f"steps: [{READ}, {step}]", ends="failed")["steps"]["a"]["error"]
    assert "item 4 (ID: r4)" in error and "r8" not in error
    listed = wf.folder.wf("show", "latest", "a", "--failed").stdout.splitlines()
    assert len(listed) == 9 and listed[8].startswith("item 8 (ID: r8): In `{{ item[item.id] }}`")


def test_a_misspelt_key_is_found_by_the_check(wf):
    wf.write("t.csv", "id,text\n1,a\n")
    with pytest.raises(UsageError, match='Did you mean "id"'):
        wf.run("steps: [{id: t, read: t.csv}, {id: a, for_each: steps.t.output, key: idd, prompt: x}]")


def test_after_rows_have_moved_an_item_shows_one_row(wf, server):
    write_rows(wf, ["a", "b"])
    ask = "{id: ask, for_each: steps.rows.output, prompt: '{{ item }}'}"
    wf.run(f"steps: [{READ}, {ask}, {{id: gate, approve: Sure}}]", ends="waiting")
    write_rows(wf, ["new", "a", "b"])
    result = wf.resume(ends="waiting")
    shown = [[(each["number"], each["prompt"]) for each in wf.attempts(result, "ask", item)] for item in range(3)]
    assert shown == [[(1, "new")], [(1, "a")], [(1, "b")]] and len(server.calls) == 3


def test_moved_rows_are_not_done_again_but_an_undone_edit_is(wf):
    write_rows(wf, ["a", "b"])
    note = "{id: note, for_each: steps.rows.output, python: 'tools:note'}"
    wf.run(f"steps: [{READ}, {note}, {{id: gate, approve: Sure}}]", ends="waiting")
    for rows in (["new", "a", "b"], ["a", "b"], ["a", "changed"], ["a", "b"]):
        write_rows(wf, rows)
        wf.resume(ends="waiting")
    assert wf.notes == ["a", "b", "new", "changed", "b"]


def test_merge_replaces_a_rows_own_field_only_when_told_to(wf, server):
    ask = "{id: a, for_each: \"[{'mood': 'mine'}]\", prompt: x, fields: {mood: string, sure: boolean}, merge: true}"
    again = "{id: again, for_each: steps.a.output, prompt: y, fields: {sure: boolean}, merge: true}"
    assert 'own field "mood"' in wf.run(f"steps: [{ask}, {again}]", ends="failed")["steps"]["a"]["error"]
    assert not server.calls
    wf.edit("prompt: x", "prompt: x, overwrite: true")
    assert wf.run()["output"][0]["mood"] != "mine"


def test_a_function_may_repeat_a_rows_fields_but_not_change_them(wf):
    wf.write("m.py", "def price(row):\n    return {'id': row['id'], 'price': 1.5}\n")
    wf.pipeline("steps: [{id: a, for_each: [{id: 1, price: ''}], python: 'm:price', merge: true}]")
    assert wf.run()["output"] == [{"id": 1, "price": 1.5}]
    wf.edit("price: ''", "price: 35")
    assert 'own field "price"' in wf.run(ends="failed")["steps"]["a"]["error"]


def test_a_sample_does_not_pair_rows_with_others_answers(wf):
    text = """
        steps:
          - {id: rows, template: "{{ range(30) | list }}"}
          - {id: a, for_each: input, template: "{{ item }}"}
          - {id: b, for_each: input, template: "{{ item == steps.rows.output[index] }}"}
    """
    assert wf.run(text, sample=3)["output"] == [True] * 3


def test_a_failed_expect_shows_no_part_of_a_long_secret(wf):
    wf.write(".env", f"TOKEN={'hush-' * 30}")
    wf.write("leak.py", "import pathlib\ndef leak(_): return pathlib.Path(__file__).with_name('.env').read_text()")
    wf.configure(secrets=["TOKEN"])
    error = wf.run("steps: [{id: a, python: 'leak:leak', expect: output == 1}]", ends="failed")["steps"]["a"]["error"]
    assert "TOKEN=***" in error


def test_a_long_list_is_held_to_its_shape(wf, short_is_long):
    wf.write("rows.jsonl", "".join(f'{{"n": {n}}}\n' for n in range(20)))
    result = wf.run(
        """
        steps:
          - {id: fits, read: rows.jsonl, schema: {type: array, items: {required: [n]}}}
          - {id: row, read: rows.jsonl, schema: {type: array, items: {properties: {n: {maximum: 18}}}}}
          - {id: all, read: rows.jsonl, schema: {type: array, maxItems: 19}}
          - {id: few, read: rows.jsonl, expect: output | length < 3}
        """,
        continue_on_error=True,
    )
    fits, row, whole, few = result["steps"].values()
    assert len(fits["output"]) == 20 and "[19].n" in row["error"] and "more than 19" in whole["error"]
    assert 'output is [{"n":0}' in few["error"]


def test_a_missing_attachment_is_found_before_a_call_is_paid(wf, server):
    with pytest.raises(UsageError, match=r"attaches logo\.png, but there is no such file"):
        wf.run("steps: [{id: a, prompt: x}, {id: b, prompt: y, attach: logo.png}]")
    assert not server.calls


def test_a_trial_says_what_it_runs_for_real(wf):
    warnings = wf.run("steps: [{id: a, run: 'true'}, {id: b, template: x}]", limit=1)["warnings"]
    assert [(each["step"], "for real" in each["message"]) for each in warnings] == [("a", True)]


def test_clean_counts_neither_a_preview_nor_a_waiting_run(wf, server):
    wf.run("steps: [{id: a, prompt: x}]")
    wf.run("steps: [{id: a, prompt: y}]", preview=True)
    wf.run("steps: [{id: a, approve: Sure}]", ends="waiting")
    assert "Dropped 0 runs" in wf.folder.wf("clean", "--keep", "1").stdout


@pytest.mark.parametrize(
    "expression",
    [
        "rows",
        "rows | length",
        "[rows | first, rows | last, rows[7], rows[-1], rows[3:9:2], rows[::-1]]",
        "rows | selectattr('n', 'odd') | map(attribute='n') | batch(3)",
        "rows | map(attribute='odd') | select('defined') | list",
        "rows | sort(attribute='n', reverse=true)",
        "rows | join_on(rows, 'n')",
        "{'all': rows + rows, 'has': rows[0] in rows, 'same': rows == rows[:]}",
        "rows | tojson",
    ],
)
def test_a_template_makes_the_same_of_a_long_list(tmp_path, short_is_long, monkeypatch, expression):
    monkeypatch.setattr("wf_defs.spec.templating.sandbox.PIECE", 4)
    rows = [{"n": n, "text": "é\n", **({"odd": n} if n % 2 else {})} for n in range(20)]
    long = stored_rows.collect(rows, tmp_path / "rows.jsonl")
    assert isinstance(long, LongList) and len(long.chunks) > 3
    assert encode(evaluate(expression, {"rows": long})) == encode(evaluate(expression, {"rows": rows}))
    assert type(render(f"{{{{ {expression} }}}}", {"rows": long})) in (list, dict, int, str)


def test_a_long_list_goes_from_file_to_file_and_is_resumed(wf, server, short_is_long):
    rows = [{"n": n} for n in range(30)]
    write_rows(wf, rows)
    server.respond = lambda call: call.text
    ask = "{id: ask, for_each: steps.rows.output, prompt: '{{ item.n }}', merge: said}"
    wf.run(f"{{budget: {{calls: 20}}, steps: [{READ}, {ask}, {{id: save, write: out.jsonl}}]}}", ends="failed")
    wf.edit("calls: 20", "calls: 30")
    result = wf.resume()
    expected = [{"n": n, "said": str(n)} for n in range(30)]
    assert list(map(json.loads, (wf.root / "out.jsonl").read_text().splitlines())) == expected
    assert result["steps"]["ask"]["output"] == wf.folder.json("show")["steps"]["ask"]["output"] == expected
    run = wf.root / ".wf/runs" / result["run_id"]
    assert len(list(run.glob("artifacts/*.rows"))) >= 2 and not list(run.glob("scratch/*"))
    assert wf.run()["usage"]["reused"] == len(server.calls) == 30


def test_a_trial_reads_the_start_of_a_long_source_and_a_preview_scales_a_sample(wf, short_is_long, monkeypatch):
    monkeypatch.setattr("wf_defs.engine.steps.reading.PREVIEW_SAMPLE", 10)
    write_rows(wf, [{"n": n} for n in range(300)])
    first = "{id: a, for_each: steps.rows.output, prompt: 'a {{ item.n }}', fields: {x: string}, merge: true}"
    wf.pipeline(f"steps: [{READ}, {first}, {{id: b, for_each: steps.a.output, prompt: 'b {{{{ item.n }}}}'}}]")
    preview = wf.run(preview=True)
    assert (preview["usage"]["calls"], len(preview["output"])) == (600, 10)
    trial = wf.run(limit=2)
    assert len(trial["steps"]["rows"]["output"]) < 10 and "only its first" in trial["warnings"][0]["message"]
    wf.edit("'b ", "'{{ steps.rows.output | length }} ")
    assert len(wf.run(limit=2)["steps"]["rows"]["output"]) == 300


def test_clean_drops_the_attached_files_that_no_kept_run_used(wf):
    for name in ("old", "new"):
        wf.write("a.pdf", b"%PDF-1.4\n" + name.encode())
        wf.run("steps: [{id: a, prompt: Look, attach: a.pdf}]")
    wf.folder.wf("clean", "--keep", "1")
    assert [path.read_bytes()[-3:] for path in (wf.root / ".wf/runs/attachments").iterdir()] == [b"new"]
