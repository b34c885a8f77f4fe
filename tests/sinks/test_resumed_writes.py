"""A resume that succeeds leaves a table as a first run would."""

import json
import sqlite3
from contextlib import closing

import pytest

OLD = [{"day": 1, "id": 1, "text": "a"}, {"day": 1, "id": 2, "text": "b"}, {"day": 2, "id": 3, "text": "c"}]
FORMS = ["whole", "items", "block"]


def arrange(wf, form, rows, more=(), **options):
    write = {"write": {"sql": "sqlite:///out.db", "table": "t", **options}}
    save = {"whole": write, "items": {"for_each": "input", **write}}.get(form)
    save = save or {"for_each": "input", "steps": [{"id": "inner", **write}]}
    steps = [
        {"id": "rows", "read": "rows.json"},
        {"id": "save", **save, **dict(more)},
        {"id": "gate", "approve": "Ok?"},
    ]
    wf.write("rows.json", json.dumps(rows))
    wf.write("pipelines/main.yaml", json.dumps({"steps": steps}))


def finish(wf, ends="succeeded"):
    wf.resume(ends="waiting")
    return wf.resume(approve=True, ends=ends)


def texts(wf):
    with closing(sqlite3.connect(wf.root / "out.db")) as database:
        return "".join(text for (text,) in database.execute("SELECT text FROM t ORDER BY id"))


@pytest.mark.parametrize("form", FORMS)
def test_a_changed_row_is_replaced_and_one_that_is_gone_stops_the_run(wf, form):
    arrange(wf, form, OLD, key="id")
    wf.run(ends="waiting")
    arrange(wf, form, [OLD[2], {**OLD[0], "text": "z"}, OLD[1]], key="id")
    finish(wf)
    assert texts(wf) == "zbc"
    wf.run(ends="waiting")
    arrange(wf, form, OLD[:2], key="id")
    assert '{"id":"3"}' in str(finish(wf, "failed")["errors"])


@pytest.mark.parametrize("form", FORMS)
def test_a_key_that_comes_late_does_not_hide_an_old_row(wf, form):
    arrange(wf, form, OLD)
    wf.run(ends="waiting")
    arrange(wf, form, [{**OLD[0], "text": "z"}, *OLD[1:]], key="text")
    assert "no longer has" in str(finish(wf, "failed")["errors"])


@pytest.mark.parametrize(
    "prune, rows, left",
    [(True, OLD[:1], "a"), (["day"], OLD[1:], "bc"), (["day"], OLD[:2], None), ({"day": [1, 2]}, [], "")],
)
def test_prune_takes_back_the_rows_that_it_covers(wf, prune, rows, left):
    arrange(wf, "whole", OLD, key="id", prune=prune)
    wf.run(ends="waiting")
    arrange(wf, "whole", rows, key="id", prune=prune)
    finish(wf, "failed" if left is None else "succeeded")
    assert left is None or texts(wf) == left


def test_the_run_goes_on_once_a_prune_covers_the_rows(wf):
    arrange(wf, "whole", OLD, key="id")
    wf.run(ends="waiting")
    arrange(wf, "whole", OLD[:1], key="id")
    finish(wf, "failed")
    arrange(wf, "whole", OLD[:1], key="id", prune=True)
    finish(wf)
    assert texts(wf) == "a"


def test_the_run_goes_on_once_the_table_is_dropped(wf):
    arrange(wf, "whole", OLD, key="id")
    wf.run(ends="waiting")
    (wf.root / "out.db").unlink()
    arrange(wf, "whole", OLD[:1], key="id")
    finish(wf)
    assert texts(wf) == "a"


def test_a_prune_that_came_first_has_not_taken_later_rows_back(wf):
    arrange(wf, "whole", OLD, key="id")
    first = {
        "id": "first",
        "input": OLD[0],
        "write": {"sql": "sqlite:///out.db", "table": "t", "key": "id", "prune": True},
    }
    wf.edit('{"steps": [', f'{{"steps": [{json.dumps(first)}, ')
    wf.run(ends="waiting")
    wf.write("rows.json", json.dumps(OLD[:2]))
    assert "no longer has" in str(finish(wf, "failed")["errors"])


def test_a_write_that_is_skipped_now_has_left_its_rows(wf):
    arrange(wf, "whole", OLD, key="id")
    wf.run(ends="waiting")
    arrange(wf, "whole", OLD, {"if": False}, key="id")
    assert "no longer has" in str(finish(wf, "failed")["errors"])


@pytest.mark.parametrize("stamp, count", [("same", 2), ("{{ run.id }}", None)])
def test_a_run_adds_no_second_rows_for_the_new_files_of_one_that_failed(wf, stamp, count):
    for name in "ab":
        wf.write(f"in/{name}.txt", name)
    inner = [
        {"id": "check", "python": "tools:check", "input": "{{ item.text }}"},
        {"id": "save", "input": {"id": stamp, "text": "{{ item.text }}"}},
    ]
    inner[1]["write"] = {"sql": "sqlite:///out.db", "table": "t"}
    each = {"id": "each", "for_each": "input", "concurrency": 1, "steps": inner}
    wf.write("pipelines/main.yaml", json.dumps({"steps": [{"id": "new", "read": {"path": "in", "only": "new"}}, each]}))
    wf.spoil("b")
    first = wf.run(ends="failed")["run_id"]
    wf.mend("b")
    if count:
        wf.run()
    else:
        assert f"wf resume {first}" in str(wf.run(ends="failed")["errors"])
        wf.resume(run=first)
    assert texts(wf) == "ab"


@pytest.mark.parametrize(
    "saving",
    [
        {"template": "{{ input }}", "save_to": "s"},
        {"for_each": "input", "template": "{{ item }}", "save_to": "s"},
        {"store": {"name": "s", "op": "upsert"}},
        {"for_each": "input", "store": {"name": "s", "op": "upsert"}},
    ],
)
def test_a_store_is_held_to_the_same(wf, saving):
    wf.configure(stores={"s": {"key": "id"}})
    steps = [{"id": "rows", "read": "rows.json"}, {"id": "save", **saving}, {"id": "gate", "approve": "Ok?"}]
    wf.write("pipelines/main.yaml", json.dumps({"steps": steps}))
    for rows, ends in (([{**OLD[0], "text": "z"}, *OLD[1:]], "succeeded"), (OLD[:2], "failed")):
        wf.write("rows.json", json.dumps(OLD))
        wf.run(ends="waiting")
        wf.write("rows.json", json.dumps(rows))
        result = finish(wf, ends)
    assert 'the store "s"' in str(result["errors"])
