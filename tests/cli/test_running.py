"""What the commands around a run print, and what they leave behind."""

import json
import os
import pty
import stat
import subprocess
import sys

import click
import pytest

from tests.support.chat_server import Response
from wf_defs import UsageError

pytestmark = pytest.mark.slow

ASK = "steps: [{id: ask, for_each: [one, two], prompt: 'say {{ item }}'}]"


def test_a_pipe_gets_plain_lines_and_the_output_alone_on_stdout(project):
    project.write("noisy.py", "import os\ndef f(_):\n    print('a'); os.system('echo b')\n    return 'the output'\n")
    project.pipeline("steps: [{id: a, python: 'noisy:f'}]")
    done = project.wf("run", "main")
    assert done.stdout == "the output\n"
    assert "a: done" in done.stderr
    assert "\x1b" not in done.stderr and "DEBUG" not in done.stderr
    assert "STEP_SUCCESS" in project.wf("run", "main", "--verbose").stderr


def test_a_terminal_gets_a_live_line_that_a_model_cannot_steer(project, server):
    server.respond = lambda call: Response("\x1b]0;title\x07hello", delay=1 if "two" in call.text else 0)
    project.pipeline(ASK.replace("}]", "}, {id: first, template: '{{ input[0] }}'}]"))
    ours, theirs = pty.openpty()
    env = {**project.env, "TERM": "xterm", "COLUMNS": "120", "CI": ""}
    with subprocess.Popen(["wf", "run", "main"], cwd=project.root, env=env, stdout=theirs, stderr=theirs):
        os.close(theirs)
        with os.fdopen(ours, "rb", buffering=0) as terminal:
            screen = b"".join(iter(lambda: read_until_closed(terminal), b"")).decode()
    assert "1/2 items" in screen and "tokens" in screen
    assert "hello" in screen and "\x1b]0;" not in screen


def read_until_closed(terminal):
    try:
        return terminal.read(4096)
    except OSError:
        return b""


def test_show_and_runs_read_a_run_without_dagster_or_the_pipeline(wf, project, cli, server):
    server.respond = lambda call: Response("", finish_reason="length") if call.number == 1 else None
    path = project.pipeline(ASK.replace("prompt", "concurrency: 1, prompt"))
    run_id = wf.run()["run_id"]
    path.unlink()
    project.env["PYTHONPROFILEIMPORTTIME"] = "1"
    shown = [project.wf(*words) for words in (["runs"], ["show", run_id[:6], "ask", "--item", "0"], ["--help"])]
    assert run_id[:8] in shown[0].stdout
    assert "Attempt 2, item 0" in shown[1].stdout and "say two" not in shown[1].stdout
    for done in shown:
        assert not {"dagster", "openai"} & {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    for flags in ([], ["--events"]):
        with pytest.raises(UsageError, match='Did you mean "ask"'):
            cli("show", "latest", "aks", *flags)
    assert "Item 2 has no attempt" in cli("show", "latest", "ask", "--item", "2")
    assert "no run" in project.wf("show", "zzz", exits=2).stderr


def test_a_missing_key_of_a_later_step_is_found_before_the_first_call(project, server):
    project.configure(providers={"main": project.main, "other": {**project.main, "api_key": "${OTHER_KEY}"}})
    project.pipeline("steps: [{id: a, prompt: one}, {id: b, prompt: two, agent: other}]")
    assert "OTHER_KEY" in project.wf("run", "main", exits=2).stderr
    assert not server.calls
    project.write(".env", f"\ufeffOTHER_KEY={server.key}\r\nTEST_API_KEY=loses-to-the-environment\r\n")
    project.run()


def test_a_secret_reaches_no_file_no_screen_and_no_model(project, server):
    secret = "s3cr3t/with+odd=chars"
    project.env["TOKEN"] = secret
    project.configure(providers={"main": project.main}, secrets=["TOKEN"], hooks=["leaky:hook"])
    project.write(
        "leaky.py",
        """
        import os, urllib.parse
        def hook(event): raise ValueError(os.environ["TOKEN"])
        def step(_):
            print(os.environ["TOKEN"])
            return {os.environ["TOKEN"]: urllib.parse.quote(os.environ["TOKEN"], safe="")}
        def fail(_): raise ValueError(os.environ["TOKEN"])
        """,
    )
    project.pipeline("""
        inputs: {given: {type: string, default: none}}
        steps:
          - {id: a, python: "leaky:step"}
          - {id: b, prompt: "{{ input }} {{ inputs.given }}"}
          - {id: c, python: "leaky:fail"}
    """)
    shown = project.wf("run", "main", "--verbose", "--json", "-i", f"given={secret}", exits=1).output
    shown += project.execute("dagster", "job", "execute", "-m", "wf_defs.definitions", "-j", "main", exits=1).output
    stored = b"".join(path.read_bytes() for path in project.root.rglob("*") if path.is_file())
    assert "ValueError: ***" in shown
    for text in (shown, stored.decode(errors="replace"), *(call.text for call in server.calls)):
        assert "s3cr3t" not in text and server.key not in text
    assert stat.S_IMODE((project.root / ".wf").stat().st_mode) == 0o700
    assert [run["status"] for run in project.json("runs")] == ["failed", "failed"]


def test_clean_keeps_the_answers_that_a_remaining_run_used(wf, cli, server, monkeypatch):
    monkeypatch.delenv("DAGSTER_HOME")
    first = wf.run(ASK)["run_id"]
    wf.run(ASK.replace("one, two", "two, three"))
    assert "Dropped 0 runs" in cli("clean", "--older-than", "1d")
    with pytest.raises(click.BadParameter, match="its unit"):
        cli("clean", "--older-than", "1")
    assert list(wf.root.rglob(f"{first}.db"))
    assert "Dropped 1 run and 1 answer," in cli("clean", "--keep", "1")
    assert not list(wf.root.rglob(f"{first}*"))
    assert "echo: say two" in cli("show", "latest", "ask", "--item", "0")
    assert wf.run(ASK)["usage"]["reused"] == 1
    assert len(server.calls) == 4


def test_a_torn_artifact_is_named_and_made_again_for_free(wf, cli, server):
    waiting = wf.run(ASK.replace("}]", "}, {id: gate, approve: Go?}]"), ends="waiting")
    artifact = wf.root / waiting["steps"]["ask"]["artifact"]["uri"]
    artifact.write_bytes(artifact.read_bytes()[:40])
    assert artifact.name in wf.folder.wf("show", "--json", exits=1).stderr
    assert "echo: say two" in cli("show", "latest", "ask")
    assert wf.resume(approve=True)["steps"]["ask"]["output"] == ["echo: say one", "echo: say two"]
    assert len(server.calls) == 2


def test_a_journal_that_cannot_grow_fails_the_run_and_loses_no_answer(project, server):
    server.respond = lambda call: call.text + "x" * 20_000
    project.pipeline("steps: [{id: ask, for_each: range(200) | list, concurrency: 2, prompt: 'n{{ item }}'}]")
    limited = "import os, resource; resource.setrlimit(resource.RLIMIT_FSIZE, (2**21, 2**21)); os.execvp('wf', %r)"
    done = project.execute(sys.executable, "-c", limited % ["wf", "run", "main"], exits=1)
    assert "disk is full" in done.stderr and "Traceback" not in done.stderr
    assert 10 < len(server.calls) < 200
    assert len(project.json("resume")["output"]) == 200
    assert len(server.calls) <= 202


def test_a_resume_tells_old_work_from_new_and_how_to_answer_one_of_two_gates(wf, project):
    path = project.pipeline("""
        steps:
          - {id: first, template: x}
          - {id: rows, for_each: [0, 0, 1], run: "exit $(cat)"}
          - {id: legal, approve: Lawful?}
          - {id: money, needs: [rows], approve: Affordable?}
    """)
    wf.run(ends="failed")
    path.write_text(path.read_text().replace("0, 0, 1", "0, 0"))
    said = project.wf("resume", exits=3).stderr
    assert "first: done earlier\n" in said and "2/2 items\n" in said and "--step ID --reject" in said


def test_events_are_one_json_object_a_line(wf, cli):
    wf.run("steps: [{id: a, template: x}]")
    events = [json.loads(line)["event"] for line in cli("show", "--events").splitlines()]
    assert events == ["pipeline:start", "pipeline:step:start", "pipeline:step:complete", "pipeline:complete"]


@pytest.mark.parametrize(("typed", "offered"), [("wf res", "resume"), ("wf run ma", "main")])
def test_the_shell_completes_commands_and_pipelines(folder, typed, offered):
    folder.pipeline("steps: [{id: a, template: x}]")
    folder.env.update(_WF_COMPLETE="bash_complete", COMP_WORDS=typed, COMP_CWORD=str(typed.count(" ")))
    assert folder.wf().stdout == f"plain,{offered}\n"
