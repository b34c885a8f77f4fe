"""Runs that are stopped from outside, and go on."""

import json
import os
import signal

import dagster as dg
import pytest

from tests.support.chat_server import Response
from tests.support.project import wait_for

pytestmark = pytest.mark.slow

NUMBERS = "steps: [{id: ask, for_each: range(60) | list, concurrency: 4, prompt: 'n{{ item }}', reuse: false}]"


def hold_from(server, number):
    """Calls from this one on get no answer, so the run stays where it is."""
    server.respond = lambda call: Response("late", delay=600) if call.number >= number else None


def dagster_statuses(project):
    with dg.DagsterInstance.from_config(str(project.root / ".wf/dagster")) as instance:
        return [run.status.name for run in reversed(instance.get_runs())]


@pytest.mark.parametrize(
    ("how", "exit_status", "status", "in_dagster"),
    [
        (signal.SIGINT, 130, "canceled", "CANCELED"),
        (signal.SIGTERM, 130, "canceled", "CANCELED"),
        (signal.SIGKILL, -9, "interrupted", "FAILURE"),
    ],
)
def test_a_stopped_run_sends_again_only_what_was_in_flight(
    wf, project, cli, server, monkeypatch, how, exit_status, status, in_dagster
):
    monkeypatch.delenv("DAGSTER_HOME")
    hold_from(server, 21)
    project.pipeline(NUMBERS)
    process = project.start("wf", "run", "main")
    wait_for(lambda: len(server.calls) == 24)
    os.killpg(process.pid, how)
    assert process.wait(120) == exit_status
    stopped = json.loads(cli("show", "--json"))
    assert (stopped["status"], stopped["usage"]["calls"]) == (status, 20)
    assert how == signal.SIGKILL or f"wf resume {stopped['run_id'][:8]}" in process.log.read_text()

    server.respond = lambda call: None
    result = wf.resume()
    assert result["run_id"] == stopped["run_id"]
    assert result["output"] == [f"echo: n{number}" for number in range(60)]
    assert len(server.calls) == 64
    assert dagster_statuses(project) == [in_dagster, "SUCCESS"]


def test_a_program_that_runs_a_pipeline_keeps_its_own_handler_of_sigterm(wf):
    before = signal.signal(signal.SIGTERM, print)
    try:
        wf.run("steps: [{id: a, template: x}]")
    finally:
        after = signal.signal(signal.SIGTERM, before)
    assert after is print


def test_a_budget_counts_the_calls_that_a_crash_lost(wf, project, server):
    hold_from(server, 7)
    project.pipeline("budget: {calls: 12}\n" + NUMBERS)
    process = project.start("wf", "run", "main")
    wait_for(lambda: len(server.calls) == 10)
    process.kill()
    process.wait()
    server.respond = lambda call: None
    assert "budget" in wf.resume(ends="failed")["errors"][0]["message"]
    assert len(server.calls) == 12


def test_a_run_that_goes_on_is_neither_resumed_nor_cleaned(project, cli, server):
    hold_from(server, 1)
    project.pipeline(NUMBERS)
    project.start("wf", "run", "main")
    wait_for(lambda: len(server.calls) == 4)
    assert "another process" in project.wf("resume", exits=2).stderr
    assert "Dropped 0 runs" in cli("clean", "--keep", "0")
    assert [run["status"] for run in json.loads(cli("runs", "--json"))] == ["running"]


def test_of_two_resumes_at_once_one_goes_on(project):
    project.write("steps.py", "import os\ndef once(_):\n    os.stat('go')\n    open('done', 'a').write('x')\n")
    project.pipeline("steps: [{id: a, python: 'steps:once'}]")
    project.run(exits=1)
    project.write("go", "")
    resumes = [project.start("wf", "resume") for _ in range(2)]
    assert sorted(process.wait(120) for process in resumes) == [0, 2]
    assert (project.root / "done").read_text() == "x"


def test_ctrl_c_does_not_wait_for_a_function_or_start_always_steps(project):
    project.write("steps.py", "import time\ndef stuck(_):\n    open('began', 'w').close()\n    time.sleep(600)\n")
    project.pipeline("steps: [{id: a, python: 'steps:stuck'}, {id: b, template: x, always: true}]")
    process = project.start("wf", "run", "main")
    wait_for((project.root / "began").exists)
    process.send_signal(signal.SIGINT)
    assert process.wait(120) == 130
    assert project.json("show")["steps"]["b"]["status"] == "not_run"
