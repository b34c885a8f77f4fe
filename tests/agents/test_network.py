"""The closed network. Every address here is that of a server which the test starts."""

import socket
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests.support.bench import shell_agent
from tests.support.git_server import Handler, git_server, repository, serving
from wf_resources.errors import CommandFailed
from wf_resources.workspace.sandbox.hosts import Host
from wf_resources.workspace.sandbox.proxy import BYPASS_VARIABLES, PROXY_VARIABLES

GET = "import sys, urllib.request as r; print(r.urlopen(sys.argv[1]).read().decode())"
TUNNEL = """import http.client, os, sys
way = http.client.HTTPConnection(os.environ["HTTPS_PROXY"].removeprefix("http://"))
way.set_tunnel(sys.argv[1]); way.request("GET", "/"); print(way.getresponse().read().decode())"""
OWN = """import http.server, threading, urllib.request
own = http.server.HTTPServer(("127.0.0.1", 0), http.server.SimpleHTTPRequestHandler)
threading.Thread(target=own.serve_forever, daemon=True).start()
print(urllib.request.urlopen(f"http://localhost:{own.server_port}").status)"""


class Hello(Handler):
    def do_GET(self):
        self.answer(200, b"hello")


@pytest.fixture(autouse=True)
def no_outer_proxy(monkeypatch):
    for name in (*PROXY_VARIABLES, *BYPASS_VARIABLES):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def web():
    with serving(Hello) as server:
        yield server


def python(script, *arguments):
    return [sys.executable, "-c", script, *arguments]


async def test_a_listed_server_is_reached_and_no_other(bench, web):
    with serving(Hello) as other:
        for script, start in ((GET, "http://"), (TUNNEL, "")):
            assert await bench.run(run=python(script, start + web.host), network=[web.host]) == "hello"
            with pytest.raises(CommandFailed, match=f'Access to "{other.host}" is denied'):
                await bench.run(run=python(script, start + other.host), network=[web.host])
    assert not other.seen and [each["target"] for each in bench.denials()] == [other.host] * 2


async def test_a_client_that_passes_the_proxy_by_gets_no_further(bench, web):
    direct = python(f"import socket; socket.create_connection(('127.0.0.1', {web.server_port}))")
    with pytest.raises(CommandFailed, match="network is closed"):
        await bench.run(run=direct, sandbox=True)
    await bench.run(run=direct, network=[web.host])
    await bench.run(run=direct, sandbox=True, network="open")


async def test_its_own_localhost_works_through_the_proxy_too(bench):
    assert await bench.run(run=python(OWN), sandbox=True) == "200"


async def test_a_listed_name_that_leads_to_this_machine_is_refused(bench, web, monkeypatch):
    real = socket.getaddrinfo
    monkeypatch.setattr(socket, "getaddrinfo", lambda _, *rest, **named: real("127.0.0.1", *rest, **named))
    with pytest.raises(CommandFailed, match="leads to this machine"):
        await bench.run(run=python(GET, f"http://a.wf.test:{web.server_port}"), network=["*.wf.test"])
    assert not web.seen


async def test_the_proxy_that_wf_must_use_is_used_for_listed_hosts_alone(bench, web, monkeypatch):
    monkeypatch.setenv("http_proxy", f"http://{web.host}")
    assert await bench.run(run=python(GET, "http://a.wf.test/x"), network=["a.wf.test"]) == "hello"
    with pytest.raises(CommandFailed, match="does not list it"):
        await bench.run(run=python(GET, "http://b.wf.test/x"), network=["a.wf.test"])
    assert web.seen == ["http://a.wf.test/x"]


def test_where_no_namespace_may_be_made_the_step_is_refused(bench):
    program = (
        "import asyncio, pathlib, sys; from tests.support.bench import Bench;"
        "asyncio.run(Bench(pathlib.Path(sys.argv[1])).run(run='touch ran', sandbox=True))"
    )
    # The limit is that of the new namespace alone.
    script = 'echo 0 > /proc/sys/user/max_net_namespaces && exec "$@"'
    argv = ["unshare", "--map-root-user", "sh", "-c", script, "sh", *python(program, bench.root)]
    said = subprocess.run(argv, cwd=Path(__file__).parents[2], capture_output=True, text=True).stderr
    assert "AccessDenied" in said and "network: open" in said and not (bench.workspace / "ran").exists()


async def test_git_clones_from_a_listed_server(bench, tmp_path):
    repository(tmp_path / "served/origin", {"app.txt": "old"})
    with git_server(tmp_path / "served") as server:
        script = f"git clone -q http://{server.host}/origin && cat origin/app.txt"
        bench.configure({"sh": shell_agent(script)}, agents={"bot": {"provider": "sh", "network": [server.host]}})
        assert await bench.run(prompt="go", agent="bot", parse="text") == "old"


@pytest.mark.slow
async def test_pip_installs_from_a_listed_server(bench, tmp_path):
    wheel = tmp_path / "tiny-1-py3-none-any.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.writestr("tiny.py", "installed")
        archive.writestr("tiny-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1\n")
        archive.writestr("tiny-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        archive.writestr("tiny-1.dist-info/RECORD", "")

    class Index(Handler):
        def do_GET(self):
            page = f'<a href="/{wheel.name}">{wheel.name}</a>'.encode()
            self.answer(200, wheel.read_bytes() if ".whl" in self.path else page, [("Content-Type", "text/html")])

    await bench.run(run=[sys.executable, "-m", "venv", "v"])
    with serving(Index) as index:
        install = f"v/bin/pip install -q --disable-pip-version-check -t . -i http://{index.host} tiny && cat tiny.py"
        assert await bench.run(run=install, network=[index.host], env={"PIP_CONFIG_FILE": "/dev/null"}) == "installed"


@pytest.mark.parametrize(
    ("listed", "asked", "is_covered"),
    [
        ("Example.org", "example.org:22", True),
        ("example.org:443", "example.org:80", False),
        ("example.org", "a.example.org:443", False),
        ("*.example.org", "a.b.example.org:443", True),
        ("*.example.org", "badexample.org:443", False),
        ("localhost:80", "[::1]:80", True),
    ],
)
def test_what_an_entry_covers(listed, asked, is_covered):
    assert Host.parse(listed).covers(Host.parse(asked)) == is_covered


@pytest.mark.parametrize(
    ("kind", "variables", "hosts"),
    [
        ("claude", {"ANTHROPIC_API_KEY": "k"}, ["api.anthropic.com:443"]),
        ("claude", {}, ["api.anthropic.com:443", "platform.claude.com:443"]),
        ("claude", {"ANTHROPIC_API_KEY": "k", "ANTHROPIC_BASE_URL": "http://gate.test/v1"}, ["gate.test:80"]),
        ("codex", {"CODEX_API_KEY": "k"}, ["api.openai.com:443"]),
        ("codex", {}, ["api.openai.com:443", "chatgpt.com:443", "auth.openai.com:443"]),
    ],
)
def test_a_provider_names_the_servers_that_its_login_needs(bench, kind, variables, hosts):
    bench.configure({"bot": {"type": kind}})
    assert [str(host) for host in bench.services.providers["bot"].servers(variables)] == hosts
