from pathlib import Path

import pytest

from wf_resources.errors import AccessDenied, BadReply
from wf_resources.workspace.sandbox import landlock


def grant(bench, path, access="read", **others):
    workspaces = {"docs": {"path": path, "access": access}, **others}
    bench.configure(workspaces=workspaces, agents={"bot": {"provider": "sh", "shared": ["docs"]}})


@pytest.mark.parametrize(
    ("path", "access", "workspace", "cause"),
    [
        ("docs", "write", "other", "not granted"),
        ("docs", "write", "../..", "not granted"),
        ("absent", "read", "run", "does not resolve"),
        ("loop", "read", "run", "does not resolve"),
        ("docs/../.wf", "read", "run", "no step is granted"),
        ("alias", "read", "run", "no step is granted"),
        (".", "write", "run", "would open wf.yaml"),
        ("..", "write", "run", "would open wf.yaml"),
        ("other/planted", "read", "run", "leads out of a folder that agents can write"),
    ],
)
async def test_a_denial_starts_nothing_and_is_logged(bench, home, path, access, workspace, cause):
    for name in ("docs/a", "other/a", ".wf/a", ".env"):
        bench.write(name, "")
    for link, target in {"loop": "loop", "alias": ".env", "other/planted": home}.items():
        (bench.root / link).symlink_to(target)
    grant(bench, path, access, other={"path": "other", "access": "write"})
    with pytest.raises(AccessDenied, match=cause):
        await bench.run(run="touch ran", agent="bot", workspace=workspace, sandbox=True)
    (denial,) = bench.denials()
    assert (denial["version"], denial["agent"]) == (1, "bot") and cause in bench.warnings[0]
    assert not list(bench.root.rglob("ran"))


async def test_with_no_agent_only_a_workspace_written_out_is_granted(bench):
    bench.write("docs/a", "text")
    grant(bench, "docs")
    assert await bench.run(run="cat a", workspace="docs") == "text"
    with pytest.raises(AccessDenied):
        await bench.run({"input": "docs"}, run="cat a", workspace="{{ input }}")


async def test_an_agents_own_folder_lies_in_the_state_folder_whatever_its_name(bench):
    assert Path(await bench.run(run="pwd", agent="..", workspace="agent")).parent == bench.root / ".wf/agents"


async def test_with_no_sandbox_to_be_had_the_step_must_say_so(bench, monkeypatch):
    monkeypatch.setattr(landlock, "version", lambda: 0)
    with pytest.raises(AccessDenied, match="sandbox: false"):
        await bench.run(run="true", sandbox=True)
    assert await bench.run(run="echo ok", sandbox=False) == "ok"


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("true", "not written"),
        ("mkdir d; : > d/f", "empty"),
        ("mkdir -p d/f", "not a regular file"),
        ("mkdir d; mkfifo d/f", "not a regular file"),
        ('mkdir d; ln "$WF_PROJECT/f" d/f', "hard link"),
        ('mkdir d; ln -s "$WF_PROJECT/f" d/f', "leads out"),
        ('ln -s "$WF_PROJECT" d', "leads out"),
        ("mkdir d; truncate -s 2G d/f", "larger than"),
    ],
)
async def test_only_a_plain_file_in_the_workspace_is_kept(bench, script, cause):
    bench.write("f", "outside")
    with pytest.raises(BadReply, match=cause):
        await bench.run(run=script, files={"f": "d/f"})
    assert not (bench.root / "kept").exists()


@pytest.mark.parametrize("path", ["../f", "/etc/passwd", ""])
async def test_a_promise_outside_the_workspace_is_denied_at_once(bench, path):
    with pytest.raises(AccessDenied):
        await bench.run(run="touch ran", files={"f": path})
    assert not (bench.workspace / "ran").exists()


async def test_a_kept_file_is_exact_but_for_secrets(bench, monkeypatch):
    monkeypatch.setenv("TOKEN", "secret-value-123")
    bench.configure(secrets=["TOKEN"])
    script = r"head -c 1048570 /dev/zero > real; printf '%s\377é' $TOKEN >> real; ln -s real f"
    await bench.run(run=script, files={"f": "f"})
    assert bench.attempt.files == {"f": "kept/f/f"}
    assert (bench.root / "kept/f/f").read_bytes() == bytes(1048570) + b"***\xff" + "é".encode()
