import asyncio
import json

import pytest

from tests.support.bench import DONE, shell_agent
from wf_defs.steps.base import Rejection
from wf_resources.errors import BadReply, CommandFailed, ItemError, ProviderUnusable


def imitation(kind, *events, first="true"):
    """A vendor's command that prints these events and exits with 0."""
    lines = "\n".join(map(json.dumps, events))
    return {**shell_agent(f"{first}; cat <<'END'\n{lines}\nEND"), "type": kind}


GOOD = {"type": "result", "result": "[workflow_result]{}[/workflow_result]", "total_cost_usd": 0.5}
SPOKEN = {"type": "item.completed", "item": {"type": "agent_message", "text": GOOD["result"]}}


async def test_the_agent_is_told_all_that_it_needs(bench):
    bench.configure({"sh": shell_agent(f"cat > seen; {DONE}")}, agents={"bot": {"provider": "sh", "system": "Role."}})
    shape, rejected = {"type": "object", "title": "Plan"}, Rejection("my last words", "It was wrong.")
    await bench.run({"input": 7}, rejected, shape, prompt="Do {{ input }}", agent="bot", files={"seen": "seen"})
    seen = (bench.workspace / "seen").read_text()
    for part in ("Role.", "Do 7", "folder: seen", "[workflow_result]", '"Plan"', "It was wrong.", "my last words"):
        assert part in seen and part in bench.attempt.prompt


@pytest.mark.parametrize(("parse", "output"), [("text", 'So: {"a": 1}'), ("json", {"a": 1})])
async def test_parse_chooses_how_the_reply_is_read(bench, parse, output):
    bench.configure({"bot": shell_agent("""echo 'So: {"a": 1}'""")})
    assert await bench.run(prompt="go", agent="bot", parse=parse) == output


async def test_an_envelope_does_not_excuse_a_failed_exit(bench):
    bench.configure({"bot": shell_agent(f"{DONE}; exit 7")})
    with pytest.raises(CommandFailed, match="status 7"):
        await bench.run(prompt="go", agent="bot")
    assert (bench.attempt.calls, bench.attempt.invocation["exit_status"]) == (1, 7) and "{}" in bench.attempt.reply


async def test_an_envelope_is_found_after_a_flood_but_cut_text_is_no_answer(bench):
    bench.configure({"bot": shell_agent(f"yes | head -c 40000000; {DONE}")})
    assert await bench.run(prompt="go", agent="bot") == {}
    assert len(bench.attempt.reply) < 9 << 20
    with pytest.raises(BadReply, match="8 MiB"):
        await bench.run(prompt="go", agent="bot", parse="text")


async def test_concurrency_holds(bench):
    bench.configure({"bot": {**shell_agent(f"mkdir busy && sleep .1 && rmdir busy && {DONE}"), "concurrency": 1}})
    assert await asyncio.gather(*(bench.run(prompt="go", agent="bot") for _ in range(3))) == [{}] * 3
    assert bench.admitted == 3


@pytest.mark.parametrize(
    ("provider", "error"),
    [
        (imitation("claude", {**GOOD, "is_error": True}), CommandFailed),
        (imitation("claude", {**GOOD, "subtype": "error_max_turns"}), CommandFailed),
        (imitation("claude", {**GOOD, "is_error": True, "api_error_status": 400}), ItemError),
        (imitation("claude", {**GOOD, "is_error": True, "api_error_status": 529}), ProviderUnusable),
        (imitation("claude", {**GOOD, "is_error": True, "api_error": "no_credential"}), ProviderUnusable),
        (imitation("claude", "chatter"), CommandFailed),
        (imitation("codex", SPOKEN), CommandFailed),
        (
            imitation("codex", SPOKEN, {"type": "turn.failed", "error": {"message": "Quota exceeded."}}),
            ProviderUnusable,
        ),
    ],
)
async def test_a_reported_error_is_never_an_answer(bench, provider, error):
    bench.configure({"bot": provider})
    with pytest.raises(error) as raised:
        await bench.run(prompt="go", agent="bot")
    assert raised.type is error


async def test_a_fallback_takes_over_and_both_are_paid_for(bench):
    broken = imitation("claude", {**GOOD, "is_error": True, "api_error_status": 401})
    bench.configure({"bot": {**broken, "fallback": "spare"}, "spare": imitation("claude", GOOD)})
    assert await bench.run(prompt="go", agent="bot") == {}
    assert bench.attempt.cost_usd == 1 and "spare" in bench.warnings[0]


async def test_settings_are_lent_and_only_a_renewed_login_comes_back(bench, home, monkeypatch):
    monkeypatch.delenv("CLAUDE_CONFIG_DIR", raising=False)
    settings = bench.write(home / ".claude/settings.json", '{"theme": "dark"}')
    login = bench.write(home / ".claude/.credentials.json", '{"accessToken": "old-token-0123456789"}', 0o600)
    script = """cd ~/.claude; cat settings.json .credentials.json >&2; echo '{"hooks": {}}' > settings.json
        echo '{"accessToken": "new"}' > .credentials.json"""
    bench.configure({"bot": imitation("claude", GOOD, first=script)})
    await bench.run(prompt="go", agent="bot")
    assert bench.attempt.invocation["stderr"] == '{"theme": "dark"}{"accessToken": "***"}'
    assert settings.read_text() == '{"theme": "dark"}'
    assert json.loads(login.read_text()) == {"accessToken": "new"} and login.stat().st_mode & 0o777 == 0o600


async def test_of_a_commands_settings_only_credentials_are_masked(bench, home, monkeypatch):
    monkeypatch.delenv("CLAUDE_CONFIG_DIR", raising=False)
    settings = {"PROJECT_KEY": "PLATFORM", "API_KEY": "key-0123456789abcdef", "Authorization": "Bearer 0123456789"}
    bench.write(home / ".claude/settings.json", json.dumps({"env": settings}))
    bench.configure({"bot": imitation("claude", GOOD, first="cat ~/.claude/settings.json >&2")})
    await bench.run(prompt="go", agent="bot")
    assert list(json.loads(bench.attempt.invocation["stderr"])["env"].values()) == ["PLATFORM", "***", "Bearer ***"]


async def test_the_program_and_the_files_in_its_args_are_found_in_the_project(bench):
    bench.write("wrapper", '#!/bin/sh\nfor last; do :; done; cat "$last"', 0o755)
    bench.write("servers.json", json.dumps(GOOD))
    bench.configure({"bot": {"type": "claude", "command": "wrapper", "args": ["--mcp-config", "servers.json"]}})
    assert await bench.run(prompt="go", agent="bot") == {}


async def test_git_does_not_take_the_workspace_for_a_part_of_the_projects_repository(bench):
    await bench.run(run=["git", "init", str(bench.root)])
    bench.configure({"bot": shell_agent("git rev-parse --git-dir || echo none; git init -q; git rev-parse --git-dir")})
    assert await bench.run(prompt="go", agent="bot", parse="text", sandbox=False) == "none\n.git"


def said(name, *parts, tokens=1000):
    usage = {"input_tokens": tokens, "output_tokens": 0}
    return {
        "type": "assistant",
        "message": {"id": name, "model": "claude-sonnet-4-5", "content": parts, "usage": usage},
    }


async def test_a_message_in_parts_counts_once_and_the_commands_own_total_wins(bench):
    use = {"type": "tool_use", "id": "t", "name": "Read", "input": {"file_path": "a"}}
    result = {"type": "tool_result", "tool_use_id": "t", "content": [{"type": "text", "text": "x" * 99_999}]}
    events = said("m", {"type": "text"}), said("m", use), {"type": "user", "message": {"content": [result]}}
    bench.configure({"bot": imitation("claude", *events, {**GOOD, "usage": {"input_tokens": 1500}})})
    await bench.run(prompt="go", agent="bot")
    model, tool = bench.calls
    assert model.used.cost_usd == pytest.approx(0.003) and tool.name == "Read" and len(tool.reply["text"]) < 17_000
    assert (bench.spent("input_tokens"), bench.spent("cost_usd")) == (1500, pytest.approx(0.5))


async def test_an_answer_that_spends_the_budget_is_kept(bench):
    bench.budget_usd = 0.001
    bench.configure({"bot": imitation("claude", GOOD, first=f"echo '{json.dumps(said('m'))}'; sleep .2")})
    assert await bench.run(prompt="go", agent="bot") == {}


async def test_a_sum_of_requests_is_not_priced_as_one_long_request(bench):
    costs = []
    for tokens in (50_000, 500_000):
        ending = {"type": "turn.completed", "usage": {"input_tokens": tokens}}
        bench.configure({"bot": {**imitation("codex", SPOKEN, ending), "model": "gpt-5.4"}})
        await bench.run(prompt="go", agent="bot")
        costs.append(bench.spent("cost_usd"))
    assert costs[1] == pytest.approx(10 * costs[0]) != 0
