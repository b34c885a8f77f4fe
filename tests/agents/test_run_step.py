import asyncio
import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from tests.support.project import wait_for
from wf_resources.errors import AttemptTimeout, BadReply, CommandFailed, ItemError, MissingProgram

STRAY = """(setsid sh -c 'trap "" TERM; echo $$ > new; mv new pid; exec sleep 60' &)
    until [ -e pid ]; do sleep .01; done"""


def stray_lives(bench):
    return psutil.pid_exists(int((bench.workspace / "pid").read_text()))


@pytest.mark.parametrize(("given", "seen"), [("é\n\n", "é\n"), ({"a": [1]}, '{"a":[1]}'), (None, "")])
async def test_the_input_arrives_on_stdin(bench, given, seen):
    assert await bench.run({"input": given}, run="cat") == seen


async def test_an_input_that_is_never_read_blocks_nothing(bench):
    assert await bench.run({"input": "x" * 3_000_000}, run="echo $WF_PROJECT $PWD") == f"{bench.root} {bench.workspace}"


async def test_each_argument_stays_one(bench):
    odd = "-n $(touch x); 'a b' {{ 1 }}"
    assert await bench.run({"input": odd}, run=["printf", "<%s>", "{{ input }}", 7, True]) == f"<{odd}><7><true>"


async def test_a_shape_means_json(bench):
    assert await bench.run(run="echo working; echo '{\"n\": 1}'", schema={"type": "object"}) == {"n": 1}
    with pytest.raises(BadReply):
        await bench.run(run="echo none", parse="json")


@pytest.mark.parametrize("stdout", ['{"n": 1}\n{"n": 22}', '{\n "n": 1\n}\n{\n "n": 2\n}', "[1][2]"])
async def test_of_several_json_values_none_is_picked(bench, stdout):
    with pytest.raises(BadReply, match="several JSON values"):
        await bench.run({"input": stdout}, run="cat", parse="json")


@pytest.mark.parametrize("run", ["sh ./tools/x.sh", ["sh", "tools/x.sh"], ["./tools/x.sh"]])
async def test_a_file_of_the_project_that_is_not_found_is_pointed_to(bench, run):
    bench.write("tools/x.sh", "#!/bin/sh", 0o755)
    with pytest.raises((CommandFailed, MissingProgram), match=r"\$WF_PROJECT/tools/x\.sh"):
        await bench.run(run=run)


async def test_a_secret_reaches_the_command_and_no_record(bench):
    bench.write(".env", "TOKEN=secret-value-123")
    bench.configure(secrets=["TOKEN"])
    assert await bench.run(run="echo ${#T} $T", env={"T": "{{ secrets.TOKEN }}"}) == "16 ***"
    assert "secret-value" not in repr([bench.task, bench.attempt])


@pytest.mark.parametrize(
    ("run", "error", "cause"),
    [
        ("echo broken >&2; exit 7", CommandFailed, "status 7: broken"),
        ("kill -9 0", CommandFailed, "signal 9"),
        (["no-such-program"], MissingProgram, "no-such-program.* not found"),
        (["ls -l"], MissingProgram, "an entry of its own"),
        (["/etc/passwd"], MissingProgram, "may not be executed"),
        ([""], MissingProgram, "empty"),
        (["echo", "a\0b"], ItemError, "Argument 1.*NUL"),
        (["echo", "{{ input }}"], ItemError, "too long"),
        ("yes", ItemError, "more than 64 MiB"),
    ],
)
async def test_each_failure_is_named(bench, run, error, cause):
    with pytest.raises(error, match=cause):
        await bench.run({"input": "x" * 3_000_000}, run=run)
    assert bench.attempt.invocation["folder"] == str(bench.workspace)


async def test_a_flood_on_stderr_is_recorded_in_part(bench):
    assert await bench.run(run="yes | head -c 30000000 >&2; echo ok") == "ok"
    assert len(bench.attempt.invocation["stderr"]) < 70_000


@pytest.mark.parametrize("sandbox", [False, True])
async def test_what_a_finished_command_left_running_is_ended(bench, sandbox):
    assert await bench.run(run=f"{STRAY}; echo done", sandbox=sandbox) == "done"
    assert not stray_lives(bench)


async def test_a_timeout_ends_the_tree_and_keeps_the_output(bench):
    with pytest.raises(AttemptTimeout, match="timed out"):
        await bench.run(run=f"{STRAY}; echo so far; sleep 60", timeout=2)
    assert not stray_lives(bench) and bench.attempt.invocation["stdout"] == "so far\n"


async def test_a_cancel_ends_the_tree(bench):
    running = asyncio.create_task(bench.run(run=f"{STRAY}; sleep 60"))
    await asyncio.to_thread(wait_for, (bench.workspace / "pid").exists)
    running.cancel()
    with pytest.raises(asyncio.CancelledError):
        await running
    assert not stray_lives(bench)


def test_the_death_of_wf_ends_the_tree(bench):
    program = (
        "import asyncio, pathlib, sys; from tests.support.bench import Bench;"
        "asyncio.run(Bench(pathlib.Path(sys.argv[1])).run(run=sys.argv[2], sandbox=True))"
    )
    argv = [sys.executable, "-c", program, bench.root, f"echo $TMPDIR > scratch; {STRAY}; sleep 60"]
    with subprocess.Popen(argv, cwd=Path(__file__).parents[2], start_new_session=True) as wf:
        wait_for((bench.workspace / "pid").exists)
        os.killpg(wf.pid, signal.SIGKILL)
    scratch = Path((bench.workspace / "scratch").read_text().strip())
    assert wait_for(lambda: not stray_lives(bench) and not scratch.exists(), 20)
