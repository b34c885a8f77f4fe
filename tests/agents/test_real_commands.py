"""The real `claude` and `codex`, inside the sandbox, against a server on loopback."""

import itertools
import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support.agent_server import KEY, AgentServer
from tests.support.needs import missing
from wf_resources.errors import ProviderUnusable

pytestmark = pytest.mark.slow

INSTALLED = Path(__file__).parents[1] / "agents-cli/node_modules/.bin"
QUIET_CODEX = """
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
features = {plugins = false, apps = false}
"""


@pytest.fixture
def model():
    with AgentServer() as server:
        yield server


@pytest.fixture(params=["claude", "codex"])
def provider(request, model, home, monkeypatch):
    name = request.param
    monkeypatch.setenv("PATH", f"{INSTALLED}{os.pathsep}{os.environ['PATH']}")
    if not shutil.which(name):
        missing(name, "npm install --prefix tests/agents-cli")
    for variable in list(os.environ):
        if variable.startswith(("ANTHROPIC_", "CLAUDE", "CODEX_", "OPENAI_")):
            monkeypatch.delenv(variable)
    monkeypatch.setenv("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1")
    (home / ".codex").mkdir()
    (home / ".codex/config.toml").write_text(QUIET_CODEX)
    if name == "claude":
        monkeypatch.setenv("CLAUDE_CODE_MAX_RETRIES", "0")
        return {"type": name, "base_url": model.url, "api_key": KEY, "model": "claude-sonnet-4-5"}
    no_retries = [f"--config=model_providers.wf.{kind}_max_retries=0" for kind in ("request", "stream")]
    return {"type": name, "base_url": f"{model.url}/v1", "api_key": KEY, "model": "test-model", "args": no_retries}


async def test_it_edits_a_file_in_its_workspace_and_nothing_else(bench, model, provider, home):
    bench.write(".env", "PRIVATE=hidden-value")
    bench.configure({"bot": provider})
    model.shell = f"echo edited > note.txt; cat '{bench.root}/.env'; touch '{bench.root}/stray' {home}/.codex/stray"
    model.reply = '[workflow_result]{"done": true}[/workflow_result]'
    system, prompt = '-Be "brief",\n\\ é 😀', "word " * 40_000 + "END"

    output = await bench.run(prompt=prompt, system=system, agent="bot", files={"note": "note.txt"})

    assert output == {"done": True}
    assert (bench.root / bench.attempt.files["note"]).read_text() == "edited\n"
    sent = json.dumps(model.requests[-1])
    assert prompt in sent and json.dumps(system)[1:-1] in sent and model.requests[-1]["model"] == provider["model"]
    assert "Permission denied" in sent and "hidden-value" not in sent
    assert not (bench.root / "stray").exists() and not (home / ".codex/stray").exists()
    assert (bench.spent("input_tokens"), bench.spent("output_tokens")) == (200, 20)
    assert bool(bench.spent("cost_usd")) == (provider["type"] == "claude")


async def test_the_projects_own_settings_neither_reach_nor_hinder_it(bench, model, provider):
    subprocess.run(["git", "init", "--quiet", bench.root], check=True)
    notes = dict.fromkeys(("AGENTS.md", "CLAUDE.md"), "private-note")
    for name, text in {**notes, ".codex/config.toml": "", ".claude/settings.json": "{}"}.items():
        bench.write(name, text)
    bench.configure({"bot": provider})
    assert await bench.run(prompt="go", agent="bot") == {}
    assert "private-note" not in json.dumps(model.requests) and "WARNING" not in bench.attempt.invocation["stderr"]


async def test_a_wrong_key_stops_the_step(bench, provider):
    bench.configure({"bot": {**provider, "api_key": "wrong-key-0123456789"}})
    with pytest.raises(ProviderUnusable, match=r"401.*Check its key"):
        await bench.run(prompt="go", agent="bot")
    assert not bench.pauses


async def test_an_unknown_model_stops_the_step(bench, model, provider):
    model.statuses = itertools.repeat(404)
    bench.configure({"bot": provider})
    with pytest.raises(ProviderUnusable, match=r"404.*`model`"):
        await bench.run(prompt="go", agent="bot")


@pytest.mark.parametrize("status", [429, 500])
async def test_a_busy_server_is_waited_out(bench, model, provider, status):
    model.statuses = iter([status])
    bench.configure({"bot": provider})
    assert await bench.run(prompt="go", agent="bot") == {}
    assert len(bench.pauses) == len(bench.attempt.invocation["earlier"]) == bench.admitted == 1
