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
def test_an_approval_of_a_file_is_asked_for_again_once_the_run_has_rewritten_it(wf, in_block):
    steps = [{"id": "save", "input": "one", "write": "data.txt"}, GATE, {"id": "send", "python": "tools:note"}]
    each = [{"id": "each", "for_each": [1], "steps": steps}]
    wf.run(json.dumps({"steps": each if in_block else steps}), ends="waiting")
    wf.edit('"one"', '"two"')
    wf.resume(approve=True, ends="waiting")
    wf.write("data.txt", "edited while it was reviewed")
    wf.resume(approve=True)
    assert len(wf.notes) == 1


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
