"""The real `claude` and `codex`, inside the sandbox, against a server on loopback."""

import itertools
import json
import os
import shutil
import socket
import ssl
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.agent_server import KEY, AgentServer
from tests.support.git_server import Handler, serving
from tests.support.needs import missing, program
from wf_resources.errors import AttemptTimeout, BudgetSpent, ProviderUnusable
from wf_resources.providers.base import Reply
from wf_resources.workspace.sandbox.proxy import PROXY_VARIABLES

pytestmark = pytest.mark.slow

INSTALLED = Path(__file__).parents[1] / "agents-cli/node_modules/.bin"
AS_A_PLAIN_USER = """
import asyncio, json, pathlib, sys
from tests.support.bench import Bench
bench = Bench(pathlib.Path(sys.argv[1]))
bench.configure({"bot": json.loads(sys.argv[2])})
asyncio.run(bench.run(prompt="go", agent="bot"))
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
    (home / ".codex").mkdir()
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
    [tool] = [call for call in bench.calls if call.kind == "tool"]
    assert "echo edited" in str(tool.request) and "Permission denied" in str(tool.reply)
    assert not (bench.root / ".wf/security.jsonl").exists()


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


async def test_one_that_times_out_is_paid_for_with_its_tool_on_record(bench, model, provider):
    model.shell = "sleep 60"
    bench.configure({"bot": {**provider, "price": {"input": 1000, "output": 10_000}}})
    with pytest.raises(AttemptTimeout):
        await bench.run(prompt="go", agent="bot", timeout=10)
    assert bench.spent("cost_usd") == pytest.approx(0.2) and "sleep 60" in str(bench.calls[-1].request)


async def test_a_budget_stops_it_while_it_works(bench, model, provider):
    model.shell, model.times, bench.budget_usd = "sleep .5", 30, 0.5
    bench.configure({"bot": {**provider, "price": {"input": 1000, "output": 10_000}}})
    with pytest.raises(BudgetSpent):
        await bench.run(prompt="go", agent="bot")
    assert len(model.requests) == 3 and bench.spent("cost_usd") == pytest.approx(0.6)


@pytest.mark.parametrize("provider", ["codex"], indirect=True)
async def test_each_request_is_priced_alone(bench, model, provider):
    model.shell, model.times = "true", 3
    model.usage = {
        "input_tokens": 90_000,
        "output_tokens": 0,
        "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 10_000},
    }
    bench.configure({"bot": {**provider, "model": "gpt-5.4"}})
    await bench.run(prompt="go", agent="bot")
    one = bench.services.providers["bot"].pricing_for(None).cost(Reply("", 90_000, cache_write_tokens=10_000))
    assert bench.spent("cost_usd") == pytest.approx(4 * one)
    assert [call.used.cache_write_tokens for call in bench.calls if call.used] == [10_000] * 4


def test_it_works_for_a_plain_user_and_reaches_only_its_server(bench, model, provider):
    # Unlike another account, this user without privileges can read the Python that root has installed.
    plain = [] if os.geteuid() else ["unshare", "--map-user=1000", "--map-group=1000"]
    with serving(Handler) as other:
        model.shell = f"id -u > user; git ls-remote http://{other.host}/x"
        argv = [*plain, sys.executable, "-c", AS_A_PLAIN_USER, bench.root, json.dumps(provider)]
        subprocess.run(argv, cwd=Path(__file__).parents[2], check=True)
    assert int((bench.workspace / "user").read_text()) != 0
    assert [each["target"] for each in bench.denials()] == [other.host]


async def test_it_reaches_a_named_server_over_tls_through_the_proxy(bench, model, provider, tmp_path, monkeypatch):
    make = [program("openssl", "apt install openssl"), "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "1"]
    for words in (
        "-subj /CN=authority -keyout ca.key -out ca.pem",
        "-subj /CN=api -keyout api.key -out api.pem -CA ca.pem -CAkey ca.key "
        "-addext subjectAltName=DNS:api.wf.test -addext basicConstraints=CA:FALSE",
    ):
        subprocess.run([*make, *words.split()], cwd=tmp_path, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "api.pem", tmp_path / "api.key")
    model.socket = context.wrap_socket(model.socket, server_side=True)
    for name in ("SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS"):
        monkeypatch.setenv(name, str(tmp_path / "ca.pem"))
    for name in PROXY_VARIABLES:
        monkeypatch.delenv(name, raising=False)
    real = socket.getaddrinfo
    monkeypatch.setattr(socket, "getaddrinfo", lambda _, *rest, **named: real("127.0.0.1", *rest, **named))
    url = provider["base_url"].replace("http://127.0.0.1", "https://api.wf.test")
    bench.configure({"bot": {**provider, "base_url": url}})
    assert await bench.run(prompt="go", agent="bot") == {} and not bench.warnings
