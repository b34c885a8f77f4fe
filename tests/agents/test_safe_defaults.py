import asyncio

import pytest

from tests.support.bench import DONE, shell_agent
from wf_resources.errors import AccessDenied, BadReply, CommandFailed

TOKEN = "token-5e1f0c77ab-0123"


async def test_an_agent_inherits_only_what_it_is_given_and_that_is_masked(bench, monkeypatch):
    for name in ("GITHUB_TOKEN", "NPM_TOKEN", "ODD_NAME"):
        monkeypatch.setenv(name, f"{TOKEN}-{name}")
    script = 'echo "$GITHUB_TOKEN,$ODD_NAME,$NPM_TOKEN"'
    bench.configure({"sh": shell_agent(script)}, agents={"bot": {"provider": "sh", "env": ["NPM_TOKEN"]}})
    for sandbox in (True, False):
        assert await bench.run(prompt="go", agent="bot", parse="text", sandbox=sandbox) == ",,***"


async def test_a_command_is_confined_once_an_agent_could_write_there(bench):
    bench.write("private", "seen")
    bench.configure({"bot": shell_agent(DONE)})
    look = 'cat "$WF_PROJECT/private"'
    await bench.run(prompt="go", agent="bot", access="read")
    assert await bench.run(run=look) == "seen"
    await bench.run(prompt="go", agent="bot")
    with pytest.raises(CommandFailed, match=r"(?s)Permission denied.*sandbox: false"):
        await bench.run(run=look)
    assert (
        await bench.run(run=look, sandbox=False) == await bench.run(run=look, workspace="agent", agent="bot") == "seen"
    )


@pytest.mark.parametrize(
    ("script", "named"),
    [
        ("mkdir d; echo $GH_TOKEN | base64 > d/left", "d/left.*GH_TOKEN"),
        ("git init -q; git remote add origin https://x:unknown-0123@example.org/r", ".git/config.*password"),
    ],
)
async def test_an_agent_is_kept_from_a_secret_that_a_step_left(bench, monkeypatch, script, named):
    monkeypatch.setenv("GH_TOKEN", TOKEN)
    bench.configure({"bot": shell_agent(f"touch ran; {DONE}")})
    await bench.run(run=script)
    with pytest.raises(AccessDenied, match=named):
        await bench.run(prompt="go", agent="bot")
    assert not (bench.workspace / "ran").exists()
    await bench.run(prompt="go", agent="bot", env={"A": TOKEN, "B": "unknown-0123"})


async def test_a_file_counts_for_no_item_but_the_one_that_wrote_it(bench):
    note = {"files": {"note": "note.md"}}
    await bench.run(run="echo mine > note.md; echo theirs > other.md", place="one.0", **note)
    for promise in (note, {"files": {"note": "other.md"}}):
        with pytest.raises(BadReply, match="another item's"):
            await bench.run(run="true", place="two.0", **promise)
    await bench.run(id="later", run="true", place="one.0", **note)
    both = bench.run(run="sleep .2", place="a.0", **note), bench.run(run="echo b > note.md", place="b.0", **note)
    assert sorted(type(each).__name__ for each in await asyncio.gather(*both, return_exceptions=True)) == [
        "BadReply",
        "str",
    ]
