"""What the server and the report give the page."""

import http.client
import json
import re
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from click.testing import CliRunner

from tests.support.chat_server import Response, calling
from tests.support.pets import LABEL, write_pets
from wf_defs.cli.report_command import command
from wf_defs.engine.runs.storage import open_storage
from wf_defs.page import report
from wf_defs.page.api import CHANGES, READS, Api
from wf_resources.errors import UsageError
from wf_resources.journal.records import RunRecord, StepRecord


@pytest.fixture
def api(wf):
    with open_storage(wf.root) as storage:
        yield Api(wf.root, storage)


def test_nothing_is_read_or_changed_without_the_token_or_from_another_site(pets, served):
    def status(name, method="GET", **headers):
        connection = http.client.HTTPConnection("127.0.0.1", served.port)
        body = json.dumps({"run": "latest", "step": "label", "item": 0, "fields": {}}) if method == "POST" else None
        connection.request(method, f"/api/{name}", body, headers)
        with connection.getresponse() as response:
            connection.close()
            return response.status

    pets.run()
    token = f"Bearer {served.link.partition('token=')[2]}"
    for name, method in [*((name, "GET") for name in READS), *((name, "POST") for name in CHANGES)]:
        assert [status(name, method), status(name, method, Authorization="Bearer é")] == [401, 401]
        assert status(name, method, Authorization=token, Host="example.org") == 403
        assert status(name, method, Authorization=token, Origin="http://127.0.0.1:1") == 403
    assert not (pets.root / ".wf/corrections.db").exists()
    with open_storage(pets.root) as storage:
        assert status("runs", Authorization=f"Bearer {storage.journal.link_token}") == 200
    asked = [("runs", "GET"), ("rows", "GET"), ("correct", "GET"), ("_view", "GET"), ("correct", "POST")]
    assert [status(*each, Authorization=token) for each in asked] == [200, 400, 404, 404, 200]


def test_rounds_tools_resends_and_an_approval_are_told_in_order(wf, server, api):
    replies = [Response(status=429, headers={"retry-after": "0"}), calling("note", value="x"), "One", "Two"]
    server.respond = lambda call: replies[call.number - 1]
    wf.spoil(1)
    result = wf.run(
        """
        description: Polishes a draft.
        steps:
          - id: polish
            repeat:
              max: 3
              until: round == 2
              steps:
                - {id: judge, python: "tools:check", input: "{{ round }}", continue_on_error: true}
                - {id: draft, prompt: "Draft {{ round }}", tools: ["tools:note"]}
          - {id: sign, approve: "Send it?"}
        """,
        ends="waiting",
    )
    run = api.run({"run": "latest"})
    assert result["errors"] == run["errors"] == [] and run["description"] == "Polishes a draft."
    assert run["gates"] == [{"step": "sign", "item": None, "question": "Send it?", "drafts": [("polish", "Two")]}]
    talk = api.step({"run": "latest", "step": "polish"})["talk"]
    assert [each["outcome"] for each in talk] == ["failed", "answered", "does not hold", "done", "answered", "holds"]
    assert [turn["role"] for turn in talk[1]["turns"]] == ["user", "tool", "assistant"] and talk[1]["resent"] == 1
    wf.resume(approve=True, note="Fine by me")
    (answer,) = api.step({"run": "latest", "step": "sign"})["talk"]
    assert (answer["outcome"], answer["turns"][-1]["text"]) == ("approved", "Fine by me")
    with pytest.raises(UsageError, match="has gone on"):
        api.approve({"run": run["id"], "leg": run["leg"]})


def test_a_row_that_fails_on_its_template_is_under_failed(wf, api):
    wf.run("steps: [{id: ask, for_each: [{a: 1}, {b: 2}], prompt: '{{ item.a }}', tolerate: 1}]")
    (row,) = api.rows({"run": "latest", "step": "ask", "show": "failed"})["rows"]
    assert row["i"] == 1 and '"a"' in row["error"]


def test_the_step_that_a_run_died_in_has_no_duration(wf, api):
    outline = {"ask": {"name": "ask", "description": None, "kind": "prompt", "after": [], "inside": None}}
    with open_storage(wf.root) as storage:
        storage.journal.begin_leg(RunRecord("abc", "gone", 1000.0, leg=1, dagster_run_id="abc", outline=outline))
        storage.journal.save("abc", [StepRecord("ask", "ask", 1, status="running", started=1000.0)])
    run = api.run({"run": "abc"})
    assert (run["status"], run["steps"][0]["unended"]) == ("interrupted", True)


def test_where_a_report_goes_and_what_it_leaves_out(pets, server, monkeypatch):
    def write(*args):
        return CliRunner().invoke(command, args, catch_exceptions=False).stdout

    monkeypatch.chdir(pets.root)
    monkeypatch.delenv("WF_PROJECT", raising=False)
    write_pets(pets, range(10), note=server.key)
    run = pets.run(LABEL)["run_id"]
    (pets.root / "pipelines/main.yaml").unlink()
    assert write() == f"report-main-{run[:8]}.html\n"
    write(run[:5], "-o", "new/page.html")
    page = write("-o", "-")
    assert page == (pets.root / "new/page.html").read_text(encoding="utf-8") and server.key not in page
    assert len(re.findall(r'"Row \d"', page)) == 10
    with pytest.raises(UsageError, match=r"page\.html cannot be written"):
        write("-o", "wf.yaml/page.html")
    monkeypatch.setattr(report, "MOST_BYTES", 900)
    monkeypatch.setattr(report, "ALWAYS_LISTED", 1)
    told = re.findall(r'"Row (\d)"', write("-o", "-"))
    assert (told[0], told[-1]) == ("0", "9") and "8" not in told
    monkeypatch.setattr(report, "MOST_BYTES", 1)
    assert '"left_out":9' in write("-o", "-")


def test_a_run_of_the_first_stored_format_has_rows(folder):
    shutil.copytree(Path(__file__).parents[1] / "journal/stored/format-1", folder.root, dirs_exist_ok=True)
    state = (folder.root / "state").rename(folder.root / ".wf")
    with closing(sqlite3.connect(state / "journal.db")) as connection:
        connection.executescript((state / "journal.sql").read_text(encoding="utf-8"))
    with open_storage(folder.root) as storage:
        api, asked = Api(folder.root, storage), {"run": "latest", "step": "label"}
        assert [row["cells"] for row in api.rows(asked)["rows"]] == [
            ["007", "The café charged me twice", "billing"],
            ["008", "Logins are failing", "bug"],
        ]
        assert api.run(asked)["gate_count"] == 1 and api.row({**asked, "item": 1})["talk"]
