"""A function or a command is done again when a file that it worked with has changed, and only then."""

import json

import pytest

from tests.support.runs import outputs

GATE = {"id": "gate", "approve": "Sure?"}
FILES = """
    import pathlib
    from tools import note

    HERE = pathlib.Path(__file__).parent

    def load(_):
        return note((HERE / "data.txt").read_text())

    async def load_later(_):
        return load(_)

    def load_all(_):
        try:
            return [(HERE / "in" / "b.txt").read_text()] if _ else [f.read_text() for f in HERE.glob("in/b*")]
        except FileNotFoundError:
            return []

    def save(text):
        (HERE / "data.txt").write_text(note(text))
        return "data.txt"

    def file_away(row):
        (HERE / row["path"]).rename(HERE / pathlib.Path(row["path"]).name)
        return row["text"]

    def revise(_):
        (HERE / "data.txt").write_text((HERE / "data.txt").read_text() + "!")

    def head(_):
        (HERE / "data.txt").write_text("head")

    def log_nothing(_):
        (HERE / "data.txt").open("a").close()

    def tail(_):
        with (HERE / "data.txt").open("a") as file:
            file.write(note(" tail"))
"""
LOAD = {"id": "load", "python": "files:load"}
READERS = {
    "function": LOAD,
    "coroutine": {"id": "load", "python": "files:load_later"},
    "script": {"id": "load", "run": 'cat "$WF_PROJECT/data.txt"'},
    "script that moves": {"id": "load", "run": 'cd "$WF_PROJECT" && cat data.txt'},
    "program": {"id": "load", "run": ["cat", "{{ run.project }}/data.txt"]},
}


def wait(wf, *steps):
    wf.write("files.py", FILES)
    wf.write("data.txt", "old")
    wf.write("pipelines/main.yaml", json.dumps({"steps": [*steps, GATE]}))
    return wf.run(ends="waiting")


def data(wf):
    return (wf.root / "data.txt").read_text()


@pytest.mark.parametrize("reader", READERS)
def test_a_file_that_a_person_has_edited_is_read_again(wf, reader):
    first = wait(wf, READERS[reader])
    wf.write("data.txt", "old")
    assert wf.resume(ends="waiting")["steps"]["load"]["attempt_count"] == first["steps"]["load"]["attempt_count"]
    wf.write("data.txt", "new")
    assert outputs(wf.resume(approve=True, ends="waiting"))["load"] == "new"


@pytest.mark.parametrize("reader", READERS)
def test_a_file_that_an_earlier_step_writes_again_is_read_again(wf, reader):
    wait(wf, {"id": "save", "input": "one", "write": "data.txt"}, READERS[reader])
    wf.edit('"one"', '"two"')
    assert outputs(wf.resume(ends="waiting"))["load"].strip() == "two"


@pytest.mark.parametrize("in_block", [False, True])
def test_a_file_that_a_later_step_has_revised_is_not_revised_twice(wf, in_block):
    steps = [LOAD, {"id": "revise", "python": "files:revise"}]
    wait(wf, *([{"id": "each", "for_each": [1], "steps": steps}] if in_block else steps))
    wf.resume(ends="waiting")
    wf.resume(approve=True)
    assert data(wf) == "old!" and wf.notes == ["old"]


@pytest.mark.parametrize("first", [{"python": "files:head"}, {"input": "head", "write": "data.txt"}])
def test_what_a_step_added_to_a_file_is_added_again_once_an_earlier_one_replaces_it(wf, first):
    wait(wf, {"id": "first", **first}, {"id": "tail", "python": "files:tail"})
    wf.resume(ends="waiting")
    assert wf.notes == [" tail"]
    wf.edit('"head"', '"top"', "files.py" if "python" in first else "pipelines/main.yaml")
    wf.resume(approve=True)
    assert data(wf).split() == ["top", "tail"]


def test_a_person_may_edit_what_a_function_wrote(wf):
    wait(wf, {"id": "head", "python": "files:head"})
    wf.write("data.txt", "mine")
    wf.resume(approve=True)
    assert data(wf) == "mine"


def test_a_kept_result_holds_only_for_the_files_that_it_was_made_from(wf):
    wait(wf, {**LOAD, "reuse": True})
    wf.run(ends="waiting")
    wf.write("data.txt", "new")
    assert outputs(wf.run(ends="waiting"))["load"] == "new" and wf.notes == ["old", "new"]


@pytest.mark.parametrize("in_block", [False, True])
def test_a_command_sees_what_is_written_into_its_workspace_again(wf, in_block):
    steps = [
        {"id": "save", "input": "one", "write": "{{ run.workspace }}/data.txt"},
        {"id": "load", "input": "", "run": "cat data.txt"},
    ]
    wait(wf, *([{"id": "each", "for_each": [1], "steps": steps}] if in_block else steps))
    wf.edit('"one"', '"two"')
    seen = outputs(wf.resume(ends="waiting"))
    assert (seen["each"][0] if in_block else seen["load"]) == "two"


def test_a_file_that_a_person_has_removed_is_written_again(wf):
    wait(wf, {"id": "save", "input": "one", "write": "data.txt"})
    for _ in range(2):
        (wf.root / "data.txt").unlink()
        wf.resume(ends="waiting")
        assert data(wf).strip() == "one"
    wf.write("data.txt", "mine")
    wf.resume(approve=True)
    assert data(wf) == "mine"


def test_a_file_that_is_put_back_as_it_was_is_read_once_more(wf):
    wait(wf, LOAD, {"id": "revise", "python": "files:revise"})
    for text in ("new", "old"):
        wf.write("data.txt", text)
        wf.resume(ends="waiting")
        wf.resume(ends="waiting")
    assert wf.notes == ["old", "new", "old"] and data(wf) == "old!"


def test_a_file_that_the_run_has_moved_is_not_written_again(wf):
    move = {"id": "move", "run": 'cd "$WF_PROJECT" && mv data.txt sent.txt'}
    wait(wf, {"id": "save", "input": "one", "write": "data.txt"}, move)
    wf.resume(approve=True)
    assert not (wf.root / "data.txt").exists() and (wf.root / "sent.txt").exists()


@pytest.mark.parametrize("in_block", [False, True])
@pytest.mark.parametrize("saver", [{"write": "data.txt"}, {"python": "files:save"}])
def test_an_approval_of_a_file_is_asked_for_again_once_the_run_has_rewritten_it(wf, in_block, saver):
    wf.write("files.py", FILES)
    steps = [{"id": "save", "input": "one", **saver}, GATE, {"id": "send", "python": "tools:note"}]
    each = [{"id": "each", "for_each": [1], "steps": steps}]
    wf.run(json.dumps({"steps": each if in_block else steps}), ends="waiting")
    wf.edit('"one"', '"two"')
    wf.resume(approve=True, ends="waiting")
    wf.write("data.txt", "edited while it was reviewed")
    wf.resume(approve=True)
    assert len([each for each in wf.notes if each not in ("one", "two")]) == 1


@pytest.mark.parametrize(
    "step",
    [
        {"python": "files:log_nothing"},
        {"run": 'true 2>> "$WF_PROJECT/data.txt"'},
        {"python": "tools:note", "input": "shop.db"},
    ],
    ids=["a function's log", "a command's log", "a database"],
)
def test_a_file_that_others_add_to_makes_nothing_act_again(wf, step):
    wf.write("shop.db", "old")
    wait(wf, {"id": "act", **step})
    for name in ("data.txt", "shop.db"):
        wf.write(name, "old, and more")
    assert wf.resume(approve=True)["steps"]["act"]["attempt_count"] == 1


def test_a_selection_takes_over_a_functions_work_while_its_file_is_the_same(wf):
    wait(wf, LOAD, {"id": "loud", "template": "{{ input | upper }}"})
    assert wf.run(only="loud")["output"] == "OLD"
    wf.write("data.txt", "new")
    assert wf.run(only="loud")["output"] == "NEW" and wf.notes == ["old", "new"]


@pytest.mark.parametrize(
    "reader",
    [
        {"python": "files:load_all", "input": "by name"},
        {"python": "files:load_all", "input": ""},
        {"run": 'cat "$WF_PROJECT"/in/b* || true'},
    ],
)
def test_a_file_that_a_step_looked_for_is_read_once_it_is_there(wf, reader):
    wf.write("in/a.txt", "a")
    wait(wf, {"id": "load", **reader})
    wf.write("notes.txt", "unrelated")
    wf.write("in/.swap", "")
    assert wf.resume(ends="waiting")["steps"]["load"]["attempt_count"] == 1
    for text in ("new", "newer"):
        wf.write("in/b.txt", text)
        assert text in outputs(wf.resume(ends="waiting"))["load"]


def test_a_kept_result_holds_only_with_the_file_that_it_made(wf):
    wait(wf, {"id": "save", "python": "files:save", "input": "one", "reuse": True})
    for old, new in [("one", "one"), ("one", "two"), ("two", "one")]:
        wf.edit(old, new)
        wf.run(ends="waiting")
        assert data(wf) == new
    assert wf.notes == ["one", "two", "one"]


def test_the_rows_of_files_that_the_run_has_moved_are_not_lost_when_their_folder_changes(wf):
    wf.write("in/a.txt", "a")
    wait(wf, {"id": "f", "read": "in"}, {"id": "move", "for_each": "steps.f.output", "python": "files:file_away"})
    wf.write("in/b.txt", "b")
    assert "removed 1 of them, such as in/a.txt" in wf.resume(ends="failed")["steps"]["f"]["error"]
    (wf.root / "a.txt").rename(wf.root / "in/a.txt")
    assert outputs(wf.resume(ends="waiting"))["move"] == ["a", "b"]


def test_a_step_that_tidies_a_folder_does_not_take_what_the_run_has_put_there(wf):
    wf.write("out/keep.txt", "")
    wait(wf, {"id": "tidy", "run": 'rm -f "$WF_PROJECT"/out/*.md'}, {"id": "save", "input": "one", "write": "out/a.md"})
    wf.write("out/mine.txt", "")
    wf.resume(approve=True)
    assert (wf.root / "out/a.md").exists()


def test_an_approval_is_asked_for_again_once_a_command_has_rewritten_its_file(wf):
    wait(wf, {"id": "draft", "run": 'echo one > "$WF_PROJECT/data.txt"'})
    wf.edit("one", "two")
    wf.resume(approve=True, ends="waiting")
    wf.resume(approve=True)
    assert data(wf) == "two\n"
