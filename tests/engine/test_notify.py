"""Word of how a run has ended."""

from types import SimpleNamespace

import dagster as dg
import pytest

from tests.support.web import json_server
from wf_defs import UsageError, run_pipeline
from wf_defs.engine.runs.storage import open_storage
from wf_defs.execution.reaper import reap
from wf_resources.journal.records import RunRecord


@pytest.fixture
def slack(wf, monkeypatch):
    monkeypatch.setattr("wf_defs.engine.runs.notify._PAUSES_S", (0, 0, 0))
    slack = SimpleNamespace(seen=[], statuses=[])

    def answer(_, message):
        slack.seen.append(message)
        return slack.statuses.pop() if slack.statuses else 200, None, {}

    with json_server(answer) as url:
        wf.write(".env", f"SLACK={url}/hidden-path")
        wf.configure(notify=[{"url": "${SLACK}", "on": ["failed", "waiting", "failed_items"]}])
        yield slack


@pytest.mark.parametrize(
    ("text", "status", "says"),
    [
        ("{budget: {calls: 0}, steps: [{id: a, prompt: hi}]}", "failed", "a: The budget is spent"),
        ("steps: [{id: a, approve: 'Ship <!channel>?'}]", "waiting", "Ship &lt;!channel&gt;?"),
        ("steps: [{id: a, for_each: [0, 1], template: '{{ 1 / item }}', tolerate: 1}]", "succeeded", "1 failed item."),
    ],
)
def test_an_ending_is_told_once(wf, slack, text, status, says):
    result = wf.run(text, ends=status)
    [message] = slack.seen
    assert (message["status"], message["pipeline"], message["run_id"]) == (status, "main", result["run_id"])
    assert says in message["text"] and bool(message["error"]) == (status == "failed")


def test_other_endings_and_previews_are_not_told(wf, slack):
    wf.run("steps: [{id: a, template: 1}]")
    wf.run("steps: [{id: a, template: '{{ 1 / 0 }}'}]", preview=True, ends="failed")
    assert not slack.seen


def test_a_launch_that_was_refused_is_told(wf, slack, jobs, monkeypatch):
    wf.pipeline("steps: [{id: a, prompt: hi}]")
    monkeypatch.delenv("TEST_API_KEY")
    with pytest.raises(UsageError):
        run_pipeline("main", project=wf.root)
    jobs.launch(ends="FAILURE")
    assert [(each["status"], "TEST_API_KEY is not set" in each["error"]) for each in slack.seen] == [
        ("failed", True)
    ] * 2


def test_a_fault_in_sending_is_tried_again_and_then_a_warning(wf, slack):
    slack.statuses = [404, 503]
    result = wf.run("steps: [{id: a, approve: Go on}]", ends="waiting")
    assert [each["message"] for each in result["warnings"]] == ["Webhook 1 of `notify` failed: it answered HTTP 404."]
    wf.write(".env", "")
    assert "SLACK is not set" in wf.run("steps: [{id: a, template: 1}]")["warnings"][0]["message"]


def test_a_run_whose_process_died_is_told_of_once(wf, slack):
    with dg.DagsterInstance.ephemeral() as instance, open_storage(wf.root) as storage:
        run_id = instance.add_run(dg.DagsterRun("main", status=dg.DagsterRunStatus.STARTED)).run_id
        storage.journal.begin_leg(RunRecord(run_id, "main", 0, dagster_run_id=run_id))
        reap(instance, wf.root), reap(instance, wf.root)
    assert [(each["status"], each["run_id"]) for each in slack.seen] == [("failed", run_id)]
