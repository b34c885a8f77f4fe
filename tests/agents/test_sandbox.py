import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.bench import Bench
from wf_resources.errors import CommandFailed, MissingProgram
from wf_resources.workspace.sandbox import landlock, rules


async def allowed(bench, *scripts, **step):
    """Those of the scripts that succeed in the sandbox."""
    tries = "\n".join(f"({script}) >/dev/null 2>&1 && echo {number}" for number, script in enumerate(scripts))
    output = await bench.run(run=f'P="$WF_PROJECT"\n{tries}\ntrue', sandbox=True, **step)
    return [scripts[int(number)] for number in output.split()]


@pytest.mark.parametrize("place", ["home/project", "system/src/project", "project"])
async def test_the_project_and_the_home_folder_are_closed_wherever_they_lie(bench, tmp_path, home, monkeypatch, place):
    monkeypatch.setattr(rules, "_SYSTEM", (*rules._SYSTEM, tmp_path / "system"))
    bench = Bench(tmp_path / place)
    for name in (".env", "wf.yaml", ".wf/agents/other/a", "docs/a", "drop/a", home / "a", tmp_path / "system/src/a"):
        bench.write(name, "A=1")
    monkeypatch.setenv("PATH", os.pathsep.join([os.environ["PATH"], str(bench.root), str(home), "."]))
    workspaces = {"docs": {"path": "docs"}, "drop": {"path": "drop", "access": "write"}}
    bench.configure(workspaces=workspaces, agents={"bot": {"provider": "sh", "shared": [*workspaces]}})
    fine = ['cat "$P/docs/a"', 'touch "$P/drop/b"', "mkdir d; touch f; mv f d", "mktemp", "touch ~/x", "ls /usr/bin"]
    fine += [f"cat {tmp_path}/system/src/a"]
    barred = ['cat "$P/.env"', 'cat "$P/wf.yaml"', 'ls "$P"', 'cat "$P/.wf/agents/other/a"', "ls ..", f"cat {home}/a"]
    barred += ['touch "$P/docs/b"', 'rm "$P/docs/a"', 'ln "$P/.env" e', f"touch {tmp_path}/x", 'mv "$P/docs/a" .']
    barred += [f"cat /proc/{os.getpid()}/environ", f"cat /proc/{os.getpid()}/cmdline", "mknod n c 1 3"]
    assert await allowed(bench, *fine, *barred, agent="bot") == fine


async def test_a_grant_to_read_the_project_leaves_out_its_private_parts(bench):
    for name in (".env", ".wf/journal", "src/a"):
        bench.write(name, "A=1")
    bench.configure(workspaces={"all": {"path": "."}})
    tries = ["ls", "cat src/a", "cat .env", "cat .wf/journal", "touch src/b"]
    assert await allowed(bench, *tries, workspace="all") == tries[:2]


async def test_the_environment_holds_only_the_secrets_that_were_given(bench, monkeypatch):
    bench.write(".env", "PRIVATE=1\nGIVEN=2")
    monkeypatch.setenv("TOKEN", "secret-value-123")
    monkeypatch.setenv("COPY", "Bearer secret-value-123")
    bench.configure(secrets=["TOKEN"], agents={"bot": {"provider": "sh", "env": ["GIVEN"]}})
    assert await bench.run(run="echo $PRIVATE$TOKEN$COPY$GIVEN", sandbox=True, agent="bot") == "2"
    assert await bench.run(run="echo $PRIVATE") == "1"


@pytest.mark.skipif(landlock.version() < 9, reason="older kernels cannot scope sockets that have a path")
async def test_signals_and_sockets_outside_are_out_of_reach(bench, tmp_path_factory):
    path = str(tmp_path_factory.mktemp("s") / "s")
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(path)
        listener.listen()
        connect = [sys.executable, "-c", f"import socket; socket.socket(socket.AF_UNIX).connect({path!r})"]
        await bench.run(run=connect)
        with pytest.raises(CommandFailed, match="PermissionError"):
            await bench.run(run=connect, sandbox=True)
    assert await allowed(bench, f"kill -0 {os.getpid()}", "kill -0 $$") == ["kill -0 $$"]


async def test_a_script_in_the_project_runs_on_an_interpreter_in_the_project(bench):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", bench.root / ".venv"], check=True)
    bench.write("agents/helper.py", "import ssl, os\nseen = os.environ['WF_PROJECT'] + '/agents/notes.txt'")
    bench.write("agents/notes.txt", "")
    bench.write("agents/bot.py", "import helper\ntry: open(helper.seen)\nexcept OSError as e: print(e.strerror)")
    provider = {"type": "command", "command": [".venv/bin/python", "agents/bot.py"]}
    bench.configure({"bot": provider})
    assert await bench.run(prompt="go", agent="bot", parse="text") == "Permission denied"
    bench.write("agents/bot.py", "import helper\nprint(len(open(helper.seen).read()))")
    bench.configure({"bot": {**provider, "reads": ["agents"]}})
    assert await bench.run(prompt="go", agent="bot", parse="text") == "0"


async def test_tools_on_the_path_work_from_the_home_folder(bench, home, monkeypatch):
    bench.write(home / ".tool/shims/tool", f"#!/bin/sh\nexec {home}/.tool/versions/1/tool", 0o755)
    bench.write(home / ".tool/versions/1/tool", "#!/bin/sh\necho ran", 0o755)
    bench.write(home / ".tool/credentials", "private")
    monkeypatch.setenv("PATH", f"{home}/.tool/shims{os.pathsep}{os.environ['PATH']}")
    assert await allowed(bench, "tool", f"cat {home}/.tool/credentials") == ["tool"]


async def test_a_link_that_an_agent_left_earns_no_access(bench, home):
    private = bench.write(home / "private/tool", "#!/bin/sh\necho ran", 0o755)
    await bench.run(run=["ln", "-s", str(private), "tool"], sandbox=True)
    with pytest.raises(MissingProgram):
        await bench.run(run=[str(bench.workspace / "tool")], sandbox=True)


async def test_the_temporary_folder_is_removed(bench):
    assert not Path(await bench.run(run="mkdir $TMPDIR/d; chmod 0 $TMPDIR/d; echo $TMPDIR", sandbox=True)).exists()


async def test_a_kept_file_is_readable_to_the_step_that_names_it(bench):
    scope = {"run": {"files": {name: str(bench.write(f".wf/kept/{name}", name)) for name in ("plan", "other")}}}
    script = 'cat "$PLAN" "$WF_PROJECT/.wf/kept/other"; true'
    assert await bench.run(scope, run=script, env={"PLAN": "{{ run.files.plan }}"}, sandbox=True) == "plan"


async def test_a_workspace_in_a_system_folder_still_needs_a_grant(bench, tmp_path, monkeypatch):
    monkeypatch.setattr(rules, "_SYSTEM", (*rules._SYSTEM, tmp_path / "system"))
    tries = [f"cat {bench.write(tmp_path / 'system' / name / 'a', '')}" for name in ("tool", "data")]
    bench.configure(workspaces={"data": {"path": "../system/data"}})
    assert await allowed(bench, *tries) == tries[:1]


async def test_a_program_is_found_on_a_path_that_lacks_wfs_python(bench):
    assert await bench.run(run=["echo", "ran"], env={"PATH": os.defpath}, sandbox=True) == "ran"
