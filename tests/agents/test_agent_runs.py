"""Agents in whole runs."""

import json
import signal
from pathlib import Path

import pytest

from tests.support.bench import DONE, shell_agent
from tests.support.needs import missing
from tests.support.project import wait_for
from wf_defs.engine.runs.result import Result
from wf_defs.engine.runs.storage import open_storage
from wf_defs.page.conversation import conversation
from wf_resources.errors import UsageError
from wf_resources.workspace.sandbox import landlock

pytestmark = pytest.mark.slow

GONE = {"type": "command", "command": ["no-such-agent"]}
TOKEN = "token-5e1f0c77ab"


@pytest.fixture(autouse=True)
def sandbox():
    if not landlock.version():
        missing("Landlock", "a Linux kernel of version 5.13 or later")


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def test_a_missing_program_is_found_before_an_earlier_step_is_paid_for(wf, server):
    wf.configure(providers={"gone": GONE})
    with pytest.raises(UsageError, match=r'Step "b" .* "no-such-agent" of provider "gone" was not found'):
        wf.run("steps: [{id: a, prompt: hi}, {id: b, agent: gone, prompt: go}]")
    assert not server.calls


def test_so_is_a_variable_that_an_agent_is_given(wf, server):
    wf.configure(providers={"gone": GONE}, agents={"coder": {"provider": "gone", "env": ["NEVER_SET"]}})
    with pytest.raises(UsageError, match='NEVER_SET is not set, and agent "coder" needs it'):
        wf.run("steps: [{id: a, prompt: hi}, {id: b, agent: coder, prompt: go}]")
    assert not server.calls


def test_so_is_a_missing_sandbox(wf, server, monkeypatch):
    monkeypatch.setattr(landlock, "version", lambda: 0)
    with pytest.raises(UsageError, match="sandbox: false"):
        wf.run("steps: [{id: a, prompt: hi}, {id: b, run: ls, sandbox: true}]")
    assert not server.calls


def test_with_nothing_to_lose_a_missing_program_fails_its_step_and_costs_no_call(wf):
    wf.configure(providers={"gone": GONE})
    result = wf.run("steps: [{id: a, agent: gone, prompt: go}, {id: b, agent: gone, prompt: go}]", ends="failed")
    assert "was not found" in result["steps"]["a"]["error"] and result["usage"]["calls"] == 0


@pytest.mark.parametrize("step", ["agent: gone, if: 'false'", "agent: gone, continue_on_error: true", "agent: spared"])
def test_a_program_that_the_run_can_do_without_may_be_missing(wf, step):
    wf.configure(providers={"gone": GONE, "spared": {**GONE, "fallback": "sh"}, "sh": shell_agent(DONE)})
    wf.run(f"steps: [{{id: a, prompt: hi}}, {{id: b, prompt: go, {step}}}]")


def test_a_script_keeps_the_variables_that_are_its_shells(wf, monkeypatch):
    monkeypatch.setenv("FROM_WF", "wf")
    wf.configure(providers={"sh": shell_agent("own=1; echo ${own} ${GIVEN:-none} ${UNSET:-none} '${FROM_WF}'")})
    assert wf.run("steps: [{id: a, agent: sh, prompt: go, parse: text, env: {GIVEN: x}}]")["output"] == "1 x none wf"


def test_a_secret_left_in_the_workspace_serves_the_run_and_is_then_masked(wf):
    wf.write(".env", f"TOKEN={TOKEN}")
    wf.configure(
        providers={"sh": shell_agent(f"echo $T > login; ln -s '{wf.root}/.env' link; {DONE}")}, secrets=["TOKEN"]
    )
    result = wf.run("""
        steps:
          - {id: a, agent: sh, prompt: go, env: {T: "{{ secrets.TOKEN }}"}, files: {login: login}}
          - {id: b, run: test "$(cat login)" = "$TOKEN", sandbox: false}
    """)
    files = [path for path in wf.root.rglob("*") if path.is_file() and TOKEN.encode() in path.read_bytes()]
    assert {path.resolve() for path in files} == {wf.root / ".env"}
    assert [warning["message"] for warning in result["warnings"]] == [
        'A secret was masked in the kept copy of the file "login". That can break a binary file.',
        "A secret was masked in the run's workspace, in login.",
    ]


@pytest.mark.parametrize("step", ["read: out/link.txt", "write: out/link.txt", "write: out/up/own.txt"])
def test_a_link_left_in_a_shared_workspace_leads_no_later_step_out_of_it(wf, step):
    own = wf.write("own.txt", "mine")
    wf.write("out/a.txt", "theirs")
    wf.configure(workspaces={"out": {"path": "out", "access": "write"}, "all": {"path": ".", "access": "write"}})
    plant = "{id: a, run: ln -s ../own.txt link.txt; ln -s .. up; ln -s a.txt b.txt, workspace: out, sandbox: true}"
    steps = wf.run(f"steps: [{plant}, {{id: b, read: out/b.txt}}, {{id: c, {step}}}]", ends="failed")["steps"]
    assert steps["b"]["output"] == "theirs" and "leads out of its workspace" in steps["c"]["error"]
    assert own.read_text() == "mine"


def test_items_that_promise_one_path_each_keep_their_own_file(wf):
    wf.run("steps: [{id: a, for_each: [x, y], concurrency: 2, run: cat > a.txt; sleep .2, files: {copy: a.txt}}]")
    assert sorted(path.read_text() for path in wf.root.glob(".wf/runs/*/files/**/a.txt")) == ["x", "y"]


def test_embedding_calls_count_as_usage(wf, server):
    priced = {**wf.folder.main, "model": "vectors", "price": {"input": 1e6, "output": 0}}
    wf.configure(providers={"priced": priced}, stores={"notes": {"key": "id", "embedding": {"provider": "priced"}}})
    usage = wf.run("""
        steps:
          - {id: add, store: {name: notes, op: create, data: {id: a, text: some words}}}
          - {id: find, store: {name: notes, op: search, query: words}}
    """)["usage"]
    assert usage["calls"] == len(server.calls) == 2 and usage["cost_usd"] == usage["input_tokens"] > 0


def test_a_stopped_run_leaves_no_process_and_its_resume_repeats_no_finished_work(folder):
    stall = "trap '' TERM; setsid sleep 100 & echo $$ $! > draft; mv draft pids; sleep 100"
    script = f"read task; echo $task >> log; if [ $task = two -a ! -e go ]; then {stall}; fi; {DONE}"
    pids = folder.write("out/log", "").with_name("pids")
    folder.configure(
        providers={"sh": shell_agent(script)},
        agents={"bot": {"provider": "sh", "shared": ["out"]}},
        workspaces={"out": {"path": "out", "access": "write"}},
    )
    folder.pipeline("""
        agent: bot
        steps:
          - {id: a, prompt: first, workspace: out}
          - {id: b, for_each: [one, two, three], prompt: "{{ item }}", workspace: out}
    """)
    for argv, stop in ((["run", "main"], signal.SIGKILL), (["resume"], signal.SIGINT)):
        process = folder.start("wf", *argv)
        wait_for(pids.exists)
        started = pids.read_text().split()
        pids.unlink()
        process.send_signal(stop)
        process.wait()
        wait_for(lambda started=started: not any(map(is_alive, started)), seconds=30)
    folder.write("out/go", "")
    folder.wf("resume")
    assert (folder.root / "out/log").read_text().split() == ["first", "one", "two", "two", "two", "three"]
    assert "exit status 0" in folder.wf("show", "latest", "a").stdout


def test_a_budget_stops_an_agent_whose_calls_are_on_record(wf):
    use = {"type": "tool_use", "id": "t", "name": "Bash", "input": {"command": "make"}}
    message = {"id": "m", "model": "claude-sonnet-4-5", "content": [use], "usage": {"input_tokens": 100_000}}
    script = f"echo '{json.dumps({'type': 'assistant', 'message': message})}'; sleep 600"
    wf.configure(providers={"bot": {**shell_agent(script), "type": "claude"}})
    result = wf.run("budget: {usd: 0.1}\nsteps: [{id: a, agent: bot, prompt: go}]", ends="failed")
    assert "budget is spent" in result["steps"]["a"]["error"]
    assert (result["usage"]["calls"], result["usage"]["cost_usd"]) == (1, pytest.approx(0.3))


def test_the_page_shows_an_agents_tools_and_cost_while_it_works(folder):
    use = {"type": "tool_use", "id": "t", "name": "Bash", "input": {"command": "make"}}
    message = {"id": "m", "model": "claude-sonnet-4-5", "content": [use], "usage": {"input_tokens": 100_000}}
    result = {"content": [{"type": "tool_result", "tool_use_id": "t", "content": "made"}]}
    events = [{"type": "assistant", "message": message}, {"type": "user", "message": result}]
    script = "".join(f"echo '{json.dumps(event)}'; " for event in events) + "touch begun; sleep 600"
    folder.configure(providers={"bot": {**shell_agent(script), "type": "claude"}})
    folder.pipeline("steps: [{id: a, prompt: go}]")
    folder.start("wf", "run", "main")
    wait_for(lambda: list(folder.root.glob(".wf/runs/*/workspace/begun")))

    def with_turns():
        with open_storage(folder.root) as storage:
            run = storage.journal.find_run("latest", previews=False)
            return [entry for entry in conversation(Result(storage, run), "a", None) if entry["turns"]]

    [entry] = wait_for(with_turns)
    assert (entry["outcome"], entry["cost_usd"]) == ("running", pytest.approx(0.3))
    assert [(turn["name"], turn["text"]) for turn in entry["turns"]] == [("Bash", "made")]
