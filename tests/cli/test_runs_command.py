"""`wf runs`."""

import json
import sqlite3
from contextlib import closing

from wf_resources.journal import Journal
from wf_resources.journal.records import RunRecord


def record(project, *runs):
    options = {"inputs": {"file": "other\n.csv"}}
    with closing(Journal(project.root)) as journal:
        for number, (pipeline, status, preview) in enumerate(runs):
            name = f"run-{number}"
            journal.begin_leg(
                RunRecord(name, pipeline, 60.0 * number, status, preview, dagster_run_id=name, options=options)
            )


def test_runs_are_listed_without_dagster(project):
    record(project, ("a", "failed", False), ("b", "succeeded", True))
    project.env["PYTHONPROFILEIMPORTTIME"] = "1"
    done = project.wf("runs", "--json")
    assert "click" in done.stderr and " dagster\n" not in done.stderr
    newest, oldest = json.loads(done.stdout)
    assert oldest["run_id"] == "run-0"
    assert newest == {
        "run_id": "run-1",
        "pipeline": "b",
        "status": "succeeded",
        "preview": True,
        "started": "1970-01-01T00:01:00.000+00:00",
        "duration_s": 0,
        "trial": False,
        "cost_usd": None,
        "unpriced_calls": 0,
        "accuracy": None,
        "partition": None,
        "inputs": {"file": "other\n.csv"},
    }


def test_the_list_shows_the_inputs_that_were_given(project, cli):
    record(project, ("a", "failed", False))
    assert cli("runs").splitlines()[1].endswith("  file=other .csv")


def test_a_run_whose_process_died_is_interrupted(project, cli):
    record(project, ("a", "running", False), ("b", "waiting", False))
    assert [run["status"] for run in json.loads(cli("runs", "--json"))] == ["waiting", "interrupted"]
    assert [run["run_id"] for run in json.loads(cli("runs", "-p", "b", "--json"))] == ["run-1"]
    assert 'No run is of a pipeline "c"' in cli("runs", "-p", "c")


def test_only_the_newest_are_shown_unless_all_are_asked_for(project, cli):
    record(project, *[("a", "succeeded", False)] * 32)
    assert "Older runs left out: 2." in cli("runs")
    assert cli("runs", "--all").count("succeeded") == 32


def test_a_newer_journal_is_refused(project):
    record(project, ("a", "succeeded", False))
    with closing(sqlite3.connect(project.root / ".wf/journal.db")) as connection, connection:
        connection.execute("UPDATE wf_formats SET version = 99")
    assert "format version 99" in project.wf("runs", exits=1).stderr


def test_the_list_gives_each_run_the_cost_of_its_result(wf, cli):
    wf.configure({"price": {"input": 100, "output": 100}}, providers={"free": wf.folder.main | {"model": "other"}})
    wf.pipeline("steps: [{id: a, for_each: [x, y], prompt: '{{ item }}'}, {id: b, prompt: z, agent: free}]")
    used = [wf.run(**options)["usage"] for options in ({"preview": True}, {"limit": 1}, {}, {})]
    figures = [(run["cost_usd"], run["unpriced_calls"]) for run in reversed(json.loads(cli("runs", "--json")))]
    assert figures == [(each["cost_usd"], each["unpriced_calls"]) for each in used] and all(figures[1])
