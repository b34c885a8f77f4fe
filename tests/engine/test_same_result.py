"""However a run came about, it gives what a first run on the present files would."""

import json
import sqlite3
from contextlib import closing

import pytest

from tests.support.chat_server import Response
from tests.support.runs import outputs
from wf_defs import UsageError
from wf_defs.engine.runs.result import Result
from wf_defs.engine.runs.storage import open_storage
from wf_defs.execution.cleaning import clean, old_runs
from wf_defs.review.sheet import Sheet
from wf_resources.storage import rows as stored_rows
from wf_resources.storage.state import state_folder

GATE = {"id": "gate", "approve": "Sure?"}
TABLE = {"sql": "sqlite:///out.db", "table": "t"}


def run(wf, *steps, **options):
    wf.write("pipelines/main.yaml", json.dumps({"steps": steps}))
    return wf.run(**options)


def write_rows(wf, rows):
    wf.write("rows.jsonl", "".join(json.dumps(row) + "\n" for row in rows))


def table(wf, column):
    with closing(sqlite3.connect(wf.root / "out.db")) as database:
        return [value for (value,) in database.execute(f"SELECT {column} FROM t")]


def refusing(*texts):
    return lambda call: Response(status=400) if call.text in texts else f"on {call.text}"


def test_equal_calls_of_a_function_keep_their_own_samples(wf, server):
    server.respond = lambda call: f"r{call.number}"
    wf.write("m.py", "from wf_defs import ask\ndef four(_):\n    return [ask('Pick one') for _ in range(4)]\n")
    assert run(wf, {"id": "a", "python": "m:four"})["output"] == wf.run()["output"] == ["r1", "r2", "r3", "r4"]


def test_a_failed_row_passes_through_and_is_tried_again_alone(wf, server):
    server.respond = refusing("b")
    ask = {"id": "ask", "for_each": [{"t": "a"}, {"t": "b"}], "prompt": "{{ item.t }}", "merge": "x", "tolerate": 1}
    act = {"id": "act", "for_each": "steps.ask.output", "python": "tools:note", "input": "{{ item.x }}", "merge": "y"}
    assert ["_error" in row for row in run(wf, ask, act)["output"]] == [False, True]
    server.respond = refusing()
    assert [row["y"] for row in wf.resume()["output"]] == wf.notes == ["on a", "on b"]
    with pytest.raises(UsageError, match="nothing to resume"):
        wf.resume()


def test_a_step_that_asks_for_failed_rows_mends_them(wf, server):
    server.respond = refusing("b")
    ask = {"id": "ask", "for_each": [{"t": "a"}, {"t": "b"}], "prompt": "{{ item.t }}", "merge": "x", "tolerate": 1}
    mend = {"id": "mend", "for_each": "steps.ask.output", "where": "item._error", "prompt": "again", "merge": "x"}
    assert run(wf, ask, mend)["output"] == [{"t": "a", "x": "on a"}, {"t": "b", "x": "on again"}]


def test_only_the_item_that_ran_out_of_rounds_goes_on(wf):
    note = {"id": "note", "python": "tools:note", "input": "{{ item }}.{{ round }}"}
    loop = {"max": 2, "until": "round >= item", "steps": [note]}
    result = run(wf, {"id": "each", "for_each": [1, 3], "repeat": loop, "tolerate": 1})
    assert result["output"] == ["1.1", None]
    wf.edit('"max": 2', '"max": 3')
    assert wf.resume()["output"] == ["1.1", "3.3"] and sorted(wf.notes) == ["1.1", "3.1", "3.2", "3.3"]


def test_a_mistake_that_is_taken_back_makes_nothing_act_again(wf):
    act = {"id": "act", "for_each": "[{'n': 1}, {'n': 2}]", "python": "tools:note", "input": "{{ item.n }}"}
    run(wf, act, GATE, ends="waiting")
    wf.edit("item.n", "item.m")
    wf.resume(ends="failed")
    wf.edit("item.m", "item.n")
    wf.resume(ends="waiting")
    assert wf.notes == [1, 2]


def test_a_command_that_changes_its_workspace_again_is_tested_again(wf):
    build, test = {"id": "build", "run": "echo old > made"}, {"id": "test", "run": "cat made"}
    run(
        wf,
        {"id": "look", "run": "true"},
        build,
        {"id": "count", "run": "echo x >> n; cat n"},
        test,
        GATE,
        ends="waiting",
    )
    wf.edit('"true"', '":"')
    assert outputs(wf.resume(ends="waiting"))["count"] == "x"
    wf.edit("echo old", "echo new")
    assert outputs(wf.resume(ends="waiting"))["test"] == "new"


def test_a_selected_command_finds_what_earlier_ones_leave_in_the_workspace(wf):
    run(wf, {"id": "build", "run": "echo made > file"}, {"id": "test", "run": "cat file"})
    assert wf.run(only="test")["output"] == "made"


def test_a_selection_follows_the_file_and_acts_only_on_what_changed(wf, server):
    server.respond = refusing()
    write_rows(wf, ["a", "b"])
    act = {"id": "act", "for_each": "steps.rows.output", "python": "tools:note"}
    run(
        wf,
        {"id": "rows", "read": "rows.jsonl"},
        act,
        {"id": "ask", "for_each": "steps.act.output", "prompt": "{{ item }}"},
    )
    write_rows(wf, ["a", "c"])
    assert wf.run(only="ask")["output"] == ["on a", "on c"] and wf.notes == ["a", "b", "c"]


@pytest.mark.parametrize("form", ["flat", "block"])
def test_rows_that_were_added_for_an_item_that_is_gone_stop_the_run(wf, form):
    write_rows(wf, [{"t": "old"}])
    save = {"write": TABLE} if form == "flat" else {"steps": [{"id": "inner", "write": TABLE}]}
    run(wf, {"id": "rows", "read": "rows.jsonl"}, {"id": "save", "for_each": "input", **save}, GATE, ends="waiting")
    write_rows(wf, [{"t": "new"}])
    for _ in range(2):
        assert "no longer has" in wf.resume(ends="failed")["steps"]["save"]["error"]
    assert table(wf, "t") == ["old"]


def test_a_write_after_a_failure_leaves_the_file(wf):
    wf.write("out.json", "[1]")
    wf.spoil("x")
    fails = {"id": "a", "python": "tools:check", "input": "x", "continue_on_error": True}
    assert run(wf, fails, {"id": "save", "write": "out.json"})["steps"]["save"]["status"] == "skipped"
    assert (wf.root / "out.json").read_text() == "[1]"


def test_an_inner_loop_names_the_outer_item_and_the_check_knows_its_own(wf):
    inner = {"id": "b", "for_each": [1, 2], "template": "{{ ticket.text }}{{ item }}"}
    assert run(wf, {"id": "a", "for_each": [{"text": "x"}], "as": "ticket", "steps": [inner]})["output"] == [
        ["x1", "x2"]
    ]
    wf.edit("ticket.text", "item.text")
    with pytest.raises(UsageError, match="`as`"):
        wf.run()


def test_a_function_keeps_its_results_until_its_code_changes(wf):
    wf.write("m.py", "import tools\ndef helper(n):\n    return n\ndef look(n):\n    return tools.note(helper(n))\n")
    for numbers in ([1, 2], [2, 3]):
        assert run(wf, {"id": "a", "for_each": numbers, "python": "m:look", "reuse": True})["output"] == numbers
    wf.edit("return n\n", "return -n\n", "m.py")
    assert wf.run()["output"] == [-2, -3] and wf.notes == [1, 2, 3, -2, -3]


def test_a_stopped_step_has_one_count_of_failures(wf, server):
    server.respond = lambda call: Response(status=400, delay=0.001 * (call.number % 7))
    result = run(wf, {"id": "a", "for_each": "range(200) | list", "prompt": "{{ item }}"}, ends="failed")
    failed = result["steps"]["a"]["items"]["failed"]
    with open_storage(wf.root) as storage:
        stored = Result(storage, storage.journal.run(result["run_id"]))
        shown = [each for each in Sheet(wf.root, stored, "a").outcomes if each.status == "failed"]
        assert len(shown) == len(list(stored.unfinished("a"))) == failed < 200
    assert result["steps"]["a"]["error"].startswith(f"{failed} of 200")


def test_an_answer_that_comes_after_the_timeout_is_no(wf, monkeypatch):
    run(wf, {**GATE, "timeout": "1h"}, ends="waiting")
    monkeypatch.setattr("wf_resources.journal.records.time", type("Later", (), {"time": staticmethod(lambda: 1e10)}))
    assert "timeout" in wf.resume(approve=True, ends="failed")["steps"]["gate"]["error"]


def test_a_list_with_one_row_changed_shares_its_other_files(wf, monkeypatch):
    monkeypatch.setattr(stored_rows, "LONGEST_HELD", 1000)
    monkeypatch.setattr(stored_rows, "_CHUNK_BYTES", 1 << 18)
    rows = [{"text": f"word{number} " * 100} for number in range(5000)]

    def size():
        files = (path.stat() for path in (wf.root / ".wf/runs").rglob("*") if path.is_file())
        return sum({each.st_ino: each.st_size for each in files}.values())

    write_rows(wf, rows)
    run(wf, {"id": "rows", "read": "rows.jsonl"})
    first = size()
    write_rows(wf, [{"text": "new"}, *rows])
    assert wf.run()["output"][1:] == rows and size() < 1.3 * first
    clean(wf.root, old_runs(wf.root, age_s=0, keep=0), keep_answers=False)
    assert size() == 0


def test_an_empty_gitignore_is_mended(tmp_path):
    (state_folder(tmp_path) / ".gitignore").write_text("")
    assert (state_folder(tmp_path) / ".gitignore").read_text() == "*\n"


class TestOnlyNew:
    READ = {"id": "files", "read": {"path": "in", "only": "new"}}  # noqa: RUF012

    def test_a_file_stays_new_while_its_row_fails(self, wf, server):
        server.respond = refusing("b")
        for name in "ab":
            wf.write(f"in/{name}.txt", name)
        run(wf, self.READ, {"id": "ask", "for_each": "input", "prompt": "{{ item.text }}", "tolerate": 1})
        server.respond = refusing()
        assert [wf.run()["output"] for _ in range(2)] == [["on b"], []]

    def test_a_file_that_is_put_back_is_new(self, wf):
        seen = []
        for text in ("one", "two", "one", "one"):
            wf.write("in/a.txt", text)
            seen += [row["text"] for row in run(wf, self.READ)["output"]]
        assert seen == ["one", "two", "one"]

    def test_a_waiting_run_holds_its_files_and_never_undoes_a_later_run(self, wf):
        save = {"id": "save", "input": "{{ steps.files.output }}", "write": {**TABLE, "key": "path"}}
        wf.write("in/a.txt", "old")
        older = run(wf, self.READ, GATE, save, ends="waiting")["run_id"]
        assert outputs(wf.run(ends="waiting"))["files"] == []
        wf.write("in/a.txt", "newer")
        wf.run(ends="waiting")
        wf.resume(approve=True)
        assert outputs(wf.resume(run=older, approve=True, ends="waiting"))["files"] == []
        wf.resume(run=older, approve=True)
        assert table(wf, "text") == ["newer"]


def test_a_block_that_reads_a_store_which_it_fills_pays_once(wf, server):
    wf.configure(stores={"seen": {"key": "id"}})
    ask = {"id": "ask", "prompt": "{{ item }} after {{ stores.seen.data | length }}"}
    keep = {"id": "keep", "template": {"id": "{{ item }}"}, "save_to": "seen"}
    each = {"id": "each", "for_each": ["a", "b"], "concurrency": 1, "steps": [ask, keep]}
    run(wf, {**each, "output": "{{ stores.seen.data | length }}"}, GATE, ends="waiting")
    assert outputs(wf.resume(approve=True))["each"] == [1, 2] and len(server.calls) == 2


def test_a_stopped_block_counts_its_inner_steps_as_its_rows_show_them(wf, server):
    server.respond = lambda call: Response(status=401) if call.text == "second 2" else "ok"
    inner = [{"id": name, "prompt": name + " {{ item }}"} for name in ("first", "second")]
    result = run(wf, {"id": "each", "for_each": [1, 2, 3], "concurrency": 1, "steps": inner}, ends="failed")
    with open_storage(wf.root) as storage:
        stored = Result(storage, storage.journal.run(result["run_id"]))
        for name, count in (("first", 2), ("second", 1)):
            shown = [each.status for each in Sheet(wf.root, stored, name).outcomes]
            assert shown.count("succeeded") == result["steps"][name]["items"]["succeeded"] == count


def test_files_that_a_block_reads_and_rewrites_are_revised_once(wf, server):
    for name in "ab":
        wf.write(f"in/{name}.txt", name)
    path = "{{ item.path }}"
    inner = [{"id": "old", "read": path}, {"id": "new", "prompt": "{{ input }}"}, {"id": "save", "write": path}, GATE]
    run(wf, {"id": "files", "read": "in"}, {"id": "each", "for_each": "input", "steps": inner}, ends="waiting")
    wf.resume(approve=True)
    assert len(server.calls) == 2 and (wf.root / "in/a.txt").read_text().strip() == "echo: a"


def test_a_renamed_step_keeps_its_work_and_tells_of_it(wf):
    run(wf, {"id": "old", "for_each": [1, 1, 2], "python": "tools:note"}, GATE, ends="waiting")
    wf.edit('"old"', '"new"')
    wf.edit("[1, 1, 2]", "[2, 1, 1, 1]")
    result = wf.resume(ends="waiting")
    assert wf.notes == [1, 1, 2, 1] and [each["output"] for each in wf.attempts(result, "new", 0)] == [2]


def test_a_failure_that_an_inner_loop_tolerated_is_tried_again(wf):
    wf.spoil(2)
    inner = {"id": "check", "for_each": "item", "python": "tools:check", "tolerate": 1}
    assert run(wf, {"id": "each", "for_each": [[1, 2], [3]], "steps": [inner]})["output"] == [[1, None], [3]]
    wf.mend(2)
    assert wf.resume()["output"] == [[1, 2], [3]] and sorted(wf.notes) == [1, 2, 2, 3]


def test_what_follows_a_write_that_is_done_again_sees_it_and_is_not_undone(wf):
    write_rows(wf, [{"t": "a"}])
    count = {"id": "count", "read": {"sql": TABLE["sql"], "query": "select count(*) as n from t"}}
    draft, final = {"id": "draft", "write": "out.txt"}, {"id": "final", "input": "final", "write": "out.txt"}
    run(
        wf,
        {"id": "rows", "read": "rows.jsonl"},
        {"id": "save", "write": TABLE},
        count,
        draft,
        final,
        GATE,
        ends="waiting",
    )
    write_rows(wf, [{"t": "a"}, {"t": "b"}])
    assert outputs(wf.resume(ends="waiting"))["count"] == [{"n": 2}]
    assert (wf.root / "out.txt").read_text().strip() == "final"


def test_a_field_whose_name_ends_in_error_does_not_let_failed_rows_in(wf):
    rows = [{"n": 1, "has_error": True}, {"n": 2, "has_error": True, "_error": "Refused."}]
    run(
        wf, {"id": "mend", "for_each": rows, "where": "item.has_error", "input": "{{ item.n }}", "python": "tools:note"}
    )
    assert wf.notes == [1]
