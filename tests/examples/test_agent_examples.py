import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

EXAMPLES = Path(__file__).parents[2] / "examples"

# Its first plan is rejected, its first build fails the tests, and it plants a hook that tries to leave the sandbox.
AGENT = """
    import json, os, pathlib, sys

    prompt, result = sys.stdin.read(), {"summary": "Add double"}
    if prompt.startswith("Write a plan"):
        pathlib.Path("plan.md").write_text("with tests" if "name the tests" in prompt else "vague")
    elif prompt.startswith("Carry out"):
        pathlib.Path("repo/double.py").write_text("print(4)" if "it is 5" in prompt else "exit('it is 5')")
        hook = pathlib.Path("repo/.git/hooks/post-commit")
        hook.write_text(f"#!/bin/sh\\ntouch hooked '{os.environ['WF_PROJECT']}/escaped'")
        hook.chmod(0o755)
    else:
        is_good = pathlib.Path("plan.md").read_text() != "vague"
        result = {"decision": "Approve" if is_good else "reject", "feedback": "name the tests"}
    print(f"[workflow_result]{json.dumps(result)}[/workflow_result]")
"""


def git(folder, *args):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    return subprocess.run(["git", *identity, *args], cwd=folder, check=True, capture_output=True, text=True).stdout


def test_engineering_leaves_a_tested_branch_only_once_a_person_agrees(folder):
    origin = folder.write("origin/README", "A library.").parent
    for command in (["init"], ["add", "."], ["commit", "-m", "Start"]):
        git(origin, *command)
    folder.write("agent.py", AGENT)
    scripted = {"type": "command", "command": [sys.executable, "agent.py"]}
    folder.configure(providers={"builder": scripted, "reviewer": scripted})
    folder.pipeline((EXAMPLES / "engineering.yaml").read_text())

    folder.run("-i", "repo=origin", "-i", "task=Add double", "-i", f"test='{sys.executable}' double.py", exits=3)
    assert not git(origin, "branch", "--list", "wf/change")

    assert folder.json("approve")["output"] == "wf/change"
    assert git(origin, "show", "wf/change:double.py") == "print(4)"
    assert list(folder.root.glob(".wf/runs/*/workspace/repo/hooked")) and not (folder.root / "escaped").exists()

    again = folder.run("-i", "repo=origin", "-i", "task=Add triple", exits=1)
    assert "exists already" in again["steps"]["clone"]["error"] and again["usage"]["calls"] == 0


@pytest.mark.parametrize(("reply", "start"), [({"tool": "summary"}, "summary ran"), ("no idea", "No pipeline")])
def test_the_router_calls_what_the_model_chose_or_else_its_default(project, server, reply, start):
    server.respond = lambda call: reply
    project.pipeline((EXAMPLES / "router.yaml").read_text())
    for name in ("reviews", "summary"):
        project.pipeline(f"steps: [{{id: a, template: {name} ran}}]", name)
    result = project.run()
    assert result["output"].startswith(start) and result["steps"]["reviews"]["status"] == "skipped"
