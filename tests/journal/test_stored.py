"""Each folder in `stored/` is a project as wf left it at that format. Add one for a new format; never edit one.

`state/` is its `.wf/`, with the databases as SQL. Its one run waits for approval. In `stored_blocks/`, a block has
one item approved, one corrected, one failed, and one whose prompt is that of the first.
"""

import shutil
import signal
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

STORED = sorted(Path(__file__).with_name("stored").iterdir())
BLOCKS = sorted(Path(__file__).with_name("stored_blocks").iterdir())
KILLED_HALF_WAY = """
import os, pathlib, sqlalchemy
from wf_resources.journal import Journal

@sqlalchemy.event.listens_for(sqlalchemy.Engine, "after_cursor_execute")
def die(connection, cursor, statement, *_):
    if statement.startswith("INSERT INTO wf_outcomes"):
        os.kill(os.getpid(), 9)

Journal(pathlib.Path.cwd(), os.environ.get("DATABASE"))
"""
LABELLED = [
    {"id": "007", "text": "The café charged me twice", "team": "billing"},
    {"id": "008", "text": "Logins are failing", "team": "bug"},
]


@pytest.fixture(params=STORED, ids=lambda path: path.name)
def stored(request, folder):
    shutil.copytree(request.param, folder.root, dirs_exist_ok=True)
    state = (folder.root / "state").rename(folder.root / ".wf")
    for dump in state.glob("*.sql"):
        with closing(sqlite3.connect(dump.with_suffix(".db"))) as connection:
            connection.executescript(dump.read_text(encoding="utf-8"))
    if (dump := state / "postgresql.dump").exists():
        import psycopg2

        folder.env["DATABASE"] = request.getfixturevalue("postgres_server")()
        with closing(psycopg2.connect(folder.env["DATABASE"])) as connection, connection:
            connection.cursor().execute(dump.read_text(encoding="utf-8"))
    return folder


def test_all_that_was_stored_can_be_read(stored):
    assert [run["status"] for run in stored.json("runs")] == ["waiting"]
    result = stored.json("show")
    assert (result["steps"]["label"]["output"], result["usage"]["calls"]) == (LABELLED, 3)
    assert Path(result["steps"]["note"]["artifact"]["files"]["note"]).read_text() == "noted\n"
    attempts = stored.json("show", "latest", "label", "--item", "1")["attempts"]
    assert [attempt["reply"] for attempt in attempts] == ["no idea", '{"team": "bug"}']
    assert len(stored.wf("show", "--events").stdout.splitlines()) == 11
    assert stored.json("store", "teams") == LABELLED
    assert [(line["name"], line["calls"]) for line in stored.json("spend")] == [("main", 3)]


@pytest.mark.parametrize("stored", [path for path in STORED if path.name == "format-2"], indirect=True)
def test_an_answer_to_a_prompt_that_was_cut_is_not_reused(stored):
    with closing(sqlite3.connect(stored.root / ".wf/journal.db")) as journal, journal:
        warning = "It counted fewer tokens than a prompt holds, so the server has probably cut the prompt."
        journal.execute("UPDATE wf_steps SET record = json_set(record, '$.warnings[0]', ?)", [warning])
        journal.execute(
            "UPDATE wf_attempts SET input_tokens = 512, detail = json_set(detail, '$.prompt', ?)", ["a " * 4000]
        )
    assert stored.json("run", "again", "--preview")["usage"]["reused"] == 0


def test_the_run_goes_on_in_another_folder_and_does_nothing_twice(stored):
    result = stored.json("approve")
    assert (result["output"], result["usage"]["calls"]) == (["hi", LABELLED, "noted"], 3)
    assert not (stored.root / "ran.txt").exists()


def test_a_new_run_searches_the_store_and_reuses_an_answer(stored):
    result = stored.json("run", "again")
    assert (result["output"], result["usage"]["calls"], result["usage"]["reused"]) == ([{"team": "bug"}], 0, 1)


@pytest.mark.parametrize(
    "stored", [path for path in STORED if "format-3" not in path.name], indirect=True, ids=lambda path: path.name
)
def test_a_migration_that_is_killed_half_way_loses_nothing(stored):
    stored.execute(sys.executable, "-c", KILLED_HALF_WAY, exits=-signal.SIGKILL)
    result = stored.json("approve")
    assert (result["output"], result["usage"]["calls"]) == (["hi", LABELLED, "noted"], 3)


@pytest.mark.parametrize("stored", BLOCKS, indirect=True, ids=lambda path: path.name)
def test_a_block_goes_on_in_the_middle_of_its_items(stored):
    stored.env["TEST_API_KEY"] = "none"
    labels = stored.json("show", "latest", "label", "--rows")
    assert [row.get("team") for row in labels] == ["billing", "bug", None, "billing"]
    result = stored.json("approve")
    assert [row.get("team") for row in result["output"]] == ["billing", "bug", None, "billing"]
    assert "400" in result["output"][2]["_error"] and result["usage"]["calls"] == 3
    assert not (stored.root / "ran.txt").exists()
