"""A correction reaches the row that it was made for, and no other."""

import json
import shutil
import sqlite3
import time
from contextlib import closing

import pytest
from PIL import Image

from tests.support.pets import LABEL, answer, write_pets
from wf_defs.engine.items.row_names import row_id
from wf_defs.engine.runs.storage import open_storage
from wf_defs.review.respelling import is_respelt
from wf_resources.errors import UsageError
from wf_resources.storage.corrections import Correction, Given, read_corrections

START = "inputs: {tone: {default: dry}, other: {default: a}}\nsteps:\n  - {id: rows, read: r.jsonl}\n"
ASK = "prompt: '{{ inputs.tone }} {{ item.text }}'"
OWN = f"  - {{id: label, for_each: steps.rows.output, {ASK}"
INNER = "[{id: clean, template: '{{ row.text }}'}, {id: label, prompt: '{{ inputs.tone }} {{ input }}'}]"
CORRECT = ("correct", "latest", "label", "--item", "0", "--set")


@pytest.fixture
def plain(pets, server):
    server.respond = lambda call: "model"
    write(pets)
    return pets


def write(wf, **changes):
    wf.write("r.jsonl", json.dumps({"id": 1, "text": "It crashes", "seen": 1, **changes}))


@pytest.mark.parametrize(
    "step",
    [OWN + ", key: id}", OWN + "}", f"  - {{id: each, for_each: steps.rows.output, as: row, steps: {INNER}}}"],
    ids=["key", "no key", "block"],
)
def test_it_holds_while_what_the_step_read_is_the_same(plain, cli, step):
    plain.run(START + step)
    cli(*CORRECT, "answer=mine")
    write(plain, seen=2)
    plain.edit("{{ inputs.tone }}", "Say {{ inputs.tone }} {{ item.seen }}")
    assert plain.run(inputs={"other": "b"})["output"] == ["mine"]
    for changes, inputs in [({}, {"tone": "warm"}), ({"text": "Charged twice"}, {})]:
        write(plain, **changes)
        result = plain.run(inputs=inputs)
        assert result["output"] == ["model"] and "set aside" in str(result["warnings"])
    cli(*CORRECT, "answer=second")
    write(plain)
    assert plain.run()["output"] == ["mine"]


@pytest.mark.parametrize("is_old", [False, True])
def test_it_is_tied_to_the_scan_that_the_run_saw(plain, cli, is_old):
    def scan(colour):
        Image.new("RGB", (8, 8), colour).save(plain.root / "scan.png")

    scan("red")
    run = plain.run("steps: [{id: label, for_each: [scan.png], prompt: Total, attach: '{{ item }}'}]")["run_id"]
    if is_old:
        forget_what_was_given(plain, run)
    cli(*CORRECT, "answer=mine")
    assert plain.run()["output"] == ["mine"]
    scan("blue")
    cli("correct", run, "label", "--item", "0", "--set", "answer=late")
    assert plain.run()["output"] == ["model"]


def forget_what_was_given(wf, run):
    """As a run of the journal's second format has."""
    with open_storage(wf.root) as storage:
        record = storage.journal.step(run, "label")
        record.given = {}
        storage.journal.save(run, [record], None)


def test_one_of_the_first_format_is_tied_to_the_run_that_it_was_made_for(plain):
    forget_what_was_given(plain, plain.run(START + OWN + ", key: id}")["run_id"])
    with closing(sqlite3.connect(plain.root / ".wf/corrections.db")) as database, database:
        database.executescript("""
            CREATE TABLE wf_formats (name TEXT PRIMARY KEY, version INTEGER);
            INSERT INTO wf_formats VALUES ('corrections', 1);
            CREATE TABLE wf_corrections (pipeline, step, row_id, time, output, PRIMARY KEY (pipeline, step, row_id));
        """)
        rows = [(row_id({"id": number}, "id"), time.time()) for number in (1, 2)]
        database.executemany("""INSERT INTO wf_corrections VALUES ('main', 'label', ?, ?, '"mine"')""", rows)
    for changes, output in [
        ({"text": "Other"}, "model"),
        ({}, "mine"),
        ({"id": 2}, "mine"),
        ({"id": 2, "text": "x"}, "model"),
    ]:
        write(plain, **changes)
        assert plain.run()["output"] == [output]


def test_it_answers_no_approval(plain, cli):
    plain.run("steps: [{id: label, for_each: [x], steps: [{id: ok, approve: 'Send?'}]}]", ends="waiting")
    for step in ("label", "ok"):
        with pytest.raises(UsageError, match="never answers an approval"):
            cli("correct", "latest", step, "--item", "0", "--set", "answer=mine")
    with open_storage(plain.root) as storage:
        storage.journal.corrections.change("main", "label", None, [Correction(row=row_id("x", None), output="old")])
    assert "set aside" in str(plain.run(ends="waiting")["warnings"])


def test_it_makes_its_file_new_again_and_so_does_its_undoing(plain, cli):
    for name in "ab":
        plain.write(f"in/{name}.txt", name)
    ask = "{id: label, for_each: steps.f.output, prompt: '{{ item.text }}'}"
    first = plain.run(f"steps: [{{id: f, read: {{path: in, only: new}}}}, {ask}]")["run_id"]
    cli(*CORRECT, "answer=mine")
    assert [plain.run()["output"] for _ in range(2)] == [["mine"], []]
    cli("correct", first, "label", "--undo")
    assert plain.run()["output"] == ["model"]


@pytest.mark.parametrize("options", [{"limit": 1}, {"overrides": {"f.read.only": None}}])
def test_one_made_on_a_run_that_left_the_files_alone_makes_its_file_new_again(plain, cli, options):
    for name in "ab":
        plain.write(f"in/{name}.txt", name)
    ask = "{id: label, for_each: steps.f.output, prompt: '{{ item.text }}'}"
    aside = plain.run(f"steps: [{{id: f, read: {{path: in, only: new}}}}, {ask}]", **options)["run_id"]
    plain.run()
    cli("correct", aside, *CORRECT[2:], "answer=mine")
    assert [plain.run()["output"] for _ in range(2)] == [["mine"], []]


def test_one_that_a_waiting_run_carries_out_leaves_its_file_done(plain, cli):
    plain.write("in/a.txt", "a")
    ask = "{id: label, for_each: steps.f.output, prompt: '{{ item.text }}'}"
    plain.run(f"steps: [{{id: f, read: {{path: in, only: new}}}}, {ask}, {{id: ok, approve: Send}}]", ends="waiting")
    cli(*CORRECT, "answer=mine")
    plain.resume(ends="waiting")
    assert plain.resume(approve=True)["steps"]["label"]["output"] == ["mine"]
    assert plain.run(ends="waiting")["steps"]["f"]["output"] == []


def test_one_that_comes_or_goes_through_git_makes_its_file_new_again(plain, cli):
    for name in "ab":
        plain.write(f"in/{name}.txt", name)
    ask = "{id: label, for_each: steps.f.output, prompt: '{{ item.text }}', corrections: gold.jsonl}"
    plain.run(f"steps: [{{id: f, read: {{path: in, only: new}}}}, {ask}]")
    cli(*CORRECT, "answer=theirs")
    theirs = (file := plain.root / "gold.jsonl").read_text()
    file.unlink()
    shutil.rmtree(plain.root / ".wf")
    assert plain.run()["output"] == ["model", "model"]
    for pulled, output in [(theirs, "theirs"), (theirs.replace("theirs", "better"), "better"), ("", "model")]:
        file.write_text(pulled)
        assert [plain.run()["output"] for _ in range(2)] == [[output], []]


@pytest.mark.parametrize(
    "step", [OWN + "}", f"  - {{id: each, for_each: steps.rows.output, as: row, steps: {INNER}}}"], ids=["own", "block"]
)
def test_a_row_with_no_key_does_not_lose_it_in_silence(plain, cli, step):
    def run(text, **row):
        plain.write("r.jsonl", json.dumps({"text": text, **row}))
        result = plain.run(START + step)
        return result["output"], str(result["warnings"]).count("set aside")

    run("It crashes")
    cli(*CORRECT, "answer=mine")
    assert run("It crashes", seen=1) == (["mine"], 0)
    assert [run("It crashed") for _ in range(2)] == [(["model"], 1), (["model"], 0)]


def test_one_made_during_a_run_is_used_or_else_mentioned(pets, server):
    def respond(call):
        if step := {"Row 5": 6, "Row 55": 7}.get(call.text):
            given = Given(read=("id",), item={"id": step})
            made = Correction(row="", output={"pet": "dog", "legs": 2}, given=given, time=time.time())
            with open_storage(pets.root) as storage:
                storage.journal.corrections.change("main", "label", None, [made])
        return answer(call)

    server.respond = respond
    result = pets.run(LABEL + "  - {id: later, prompt: Row 55}\n")
    assert [row["legs"] for row in result["steps"]["label"]["output"][6:8]] == [2, 4]
    assert "while the run went on (1)" in str(result["warnings"])


def test_equal_rows_share_one_and_that_is_said(plain, cli):
    plain.run("steps: [{id: label, for_each: [a, b, a], prompt: '{{ item }}'}]")
    assert "1 other row too, of which the step reads the same: 2" in cli(*CORRECT, "answer=mine")


def test_rows_with_other_ids_do_not_share_one(plain, cli):
    plain.run("steps: [{id: label, for_each: [{id: 1, t: a}, {id: 2, t: a}], prompt: '{{ item.t }}'}]")
    cli(*CORRECT, "answer=mine")
    assert plain.run()["output"] == ["mine", "model"]


def test_a_file_takes_the_earlier_ones_in_and_travels_with_the_project(pets, cli):
    pets.run()
    cli("correct", "latest", "label", "--item", "6", "--set", "pet=dog")
    pets.edit("key: id", "key: id\n    corrections: gold/label.jsonl")
    cli("correct", "latest", "label", "--item", "7", "--set", "pet=dog")
    lines = (file := pets.root / "gold/label.jsonl").read_text().splitlines()
    assert len(lines) == 2 and "note" not in lines[0]
    shutil.rmtree(pets.root / ".wf")
    for encoding in ("utf-8-sig", "utf-16"):
        file.write_bytes("\r\n\r\n".join(lines).encode(encoding))
        assert len(read_corrections(pets.root, "gold/label.jsonl")) == 2
    assert [row["pet"] for row in pets.run()["steps"]["label"]["output"][6:8]] == ["dog", "dog"]
    for line, said in [("=======", "conflict"), ("{", "no correction"), (lines[0].replace("dog", "cat"), "line 1 has")]:
        file.write_text(f"{lines[0]}\n{line}\n")
        with pytest.raises(UsageError, match=f"gold/label.jsonl:2: .*{said}"):
            pets.run()


def test_an_export_carries_corrections_to_another_checkout_but_not_to_another_row(pets, cli):
    pets.run(LABEL.replace("item.id }}", "item.id }} {{ item.note }}"))
    cli("correct", "latest", "label", "--item", "6", "--set", "pet=dog")
    cli("show", "latest", "label", "--rows", "--export", "theirs.csv")
    shutil.rmtree(pets.root / ".wf")
    for note, said in [("other", "No answer"), ("note", "Kept 1 correction")]:
        write_pets(pets, range(10), note)
        pets.run()
        assert said in cli("correct", "latest", "label", "--import", "theirs.csv")


def test_a_respelt_cell_beside_an_edited_one_keeps_its_text(plain, cli, server):
    server.respond = lambda call: {"zip": "00420", "city": "Ely"}
    plain.run("steps: [{id: label, for_each: [x], prompt: Hi, fields: {zip: string, city: string}}]")
    cli("show", "latest", "label", "--rows", "--export", "r.csv")
    plain.write("r.csv", (plain.root / "r.csv").read_bytes().replace(b",00420,Ely", b",420,Rye"))
    cli("correct", "latest", "label", "--import", "r.csv")
    assert plain.run()["output"] == [{"zip": "00420", "city": "Rye"}]


RESPELT = """00420>420 12.50>12.5 +15550100>15550100 1234567890123456>1.23457E+15 1E5>1.00E+05
0.12345678901234>0.123456789 2026-03-04>46085
2026-03-04>3/4/2026 2026-03-04>04.03.2026 03/04/2026>3/4/26 1-2>2-Jan 2026-03>Mar-26 09:30>9:30 True>TRUE"""
EDITED = "2026-03-04>46086 420>00420 00420>421 12.54>12.5 2026-03-04>2026-04-03 2026-03-04>3/5/2026 3/4/2026>4/3/2026"
EDITED += " A1>A01 9:30>9:31"


@pytest.mark.parametrize("pair", [*RESPELT.split(), *EDITED.split()])
def test_a_respelling_is_told_from_an_edit(pair):
    assert is_respelt(*pair.split(">")) is (pair in RESPELT.split())
