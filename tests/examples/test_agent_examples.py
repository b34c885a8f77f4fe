import sys
from pathlib import Path

import pytest

from tests.support.git_server import git, repository

pytestmark = pytest.mark.slow

EXAMPLES = Path(__file__).parents[2] / "examples"

# Its first plan is rejected, its first build fails the tests, and it plants a hook that tries to leave the sandbox.
AGENT = """
    import json, os, pathlib, sys

    prompt, result = sys.stdin.read(), {"summary": "Add double"}
    if prompt.startswith("Write a plan"):
        result = {"plan": "with tests" if "name the tests" in prompt else "vague"}
    elif prompt.startswith("Carry out"):
        pathlib.Path("double.py").write_text("print(4)" if "it is 5" in prompt else "exit('it is 5')")
        hook = pathlib.Path(".git/hooks/pre-push")
        hook.parent.mkdir(exist_ok=True)
        hook.write_text(f"#!/bin/sh\\ntouch '{os.environ['WF_PROJECT']}/escaped'")
        hook.chmod(0o755)
    else:
        is_good = "with tests" in prompt or "+print(4)" in prompt
        result = {"decision": "Approve" if is_good else "reject", "feedback": "name the tests"}
    print(f"[workflow_result]{json.dumps(result)}[/workflow_result]")
"""


def test_engineering_leaves_a_tested_branch_only_once_a_person_agrees(folder):
    origin = repository(folder.root / "origin", {"README": "A library."})
    folder.write("agent.py", AGENT)
    scripted = {"type": "command", "command": [sys.executable, "agent.py"]}
    folder.configure(providers={"builder": scripted, "reviewer": scripted})
    folder.pipeline((EXAMPLES / "engineering.yaml").read_text())

    folder.run("-i", "repo=origin", "-i", "task=Add double", "-i", f"test='{sys.executable}' double.py", exits=3)
    assert not git(origin, "branch", "--list", "wf/change")

    assert folder.json("approve")["output"]["commit"] == git(origin, "rev-parse", "wf/change").strip()
    assert git(origin, "show", "wf/change:double.py") == "print(4)"
    assert not (folder.root / "escaped").exists()


@pytest.mark.parametrize(("reply", "start"), [({"tool": "summary"}, "summary ran"), ("no idea", "No pipeline")])
def test_the_router_calls_what_the_model_chose_or_else_its_default(project, server, reply, start):
    server.respond = lambda call: reply
    project.pipeline((EXAMPLES / "router.yaml").read_text())
    for name in ("reviews", "summary"):
        project.pipeline(f"steps: [{{id: a, template: {name} ran}}]", name)
    result = project.run()
    assert result["output"].startswith(start) and result["steps"]["reviews"]["status"] == "skipped"
