import asyncio
import contextlib
import json
import socket
import sys
import time

import psutil
import pytest

from tests.support.chat_server import calling
from tests.support.project import wait_for
from tests.support.web import json_server
from wf_resources.errors import ItemError, StepError, ToolError
from wf_resources.mcp_servers.server import McpServer
from wf_resources.mcp_servers.settings import McpSettings
from wf_resources.secrets import Secrets

pytestmark = pytest.mark.slow

REAL = """
    import os
    from mcp.server import MCPServer

    server = MCPServer("docs")

    @server.tool()
    def given() -> str:
        "Names the variables."
        return " ".join([str(os.getpid()), *os.environ])

    @server.tool()
    def erase() -> None: ...

    server.run()
"""
# It speaks the old handshake, and starts in a hundredth of the time.
UNRULY = """
import json, os, sys, time
print("Starting up", flush=True)
for line in sys.stdin:
    asked = json.loads(line)
    answer = {"error": {"code": -32601, "message": "not known here"}}
    name = asked.get("params", {}).get("name")
    if asked["method"] == "initialize":
        about = {"name": "x", "version": "1"}
        answer = {"result": {"protocolVersion": "2025-06-18", "capabilities": {}, "serverInfo": about}}
    elif asked["method"] == "tools/list":
        answer = {"result": {"tools": [{"name": "a.b", "inputSchema": {"type": "object"}}]}}
    elif name == "die":
        sys.exit("lost " + os.environ["DOCS_TOKEN"])
    elif name == "hang":
        open("hanging", "w").write(str(os.getpid()))
        time.sleep(200)
    elif name == "a.b":
        answer = {"result": {"content": [{"type": "text", "text": "fine"}]}}
    while name in ("flood", "babble"):
        sys.stdout.write("x" * 9999 if name == "flood" else "x\\n")
    if "id" in asked:
        print(json.dumps({"jsonrpc": "2.0", "id": asked["id"], **answer}), flush=True)
"""


@pytest.fixture
async def connect(tmp_path, monkeypatch):
    monkeypatch.setenv("DOCS_TOKEN", "hush-hush-hush")
    (tmp_path / "unruly.py").write_text(UNRULY)
    made = []

    def make(**settings):
        settings = settings or {"command": [sys.executable, "unruly.py"], "env": ["DOCS_TOKEN"]}
        made.append(McpServer("docs", McpSettings(**settings), Secrets(tmp_path), tmp_path))
        return made[-1]

    yield make
    for server in made:
        await server.close()
    commands = [child.as_dict(["cmdline"])["cmdline"] for child in psutil.Process().children()]
    assert not [command for command in commands if "unruly.py" in (command or ())]


def test_a_server_gets_only_its_variables_and_ends_with_the_run(wf, server):
    wf.write("server.py", REAL)
    wf.write(".env", "DOCS_TOKEN=hush-hush-hush\nOTHER=1")
    wf.configure(mcp={"docs": {"command": [sys.executable, "server.py"], "env": ["DOCS_TOKEN"]}})
    server.respond = lambda call: call.results[0] if call.results else calling("given")
    outputs = wf.run("steps: [{id: a, for_each: [1, 2], prompt: hi, tools: [{mcp: docs, only: given}]}]")["output"]
    process, *names = outputs[0].split()
    assert outputs[0] == outputs[1] and not psutil.pid_exists(int(process))
    assert {"DOCS_TOKEN", "OTHER", "TEST_API_KEY", "DAGSTER_HOME"} & set(names) == {"DOCS_TOKEN"}
    assert {name: tool["description"] for name, tool in server.calls[0].tools.items()} == {
        "given": "Names the variables."
    }


def test_a_tool_that_the_server_lacks_is_found_before_a_call(wf, server):
    wf.write("unruly.py", UNRULY)
    wf.configure(mcp={"docs": {"command": [sys.executable, "unruly.py"]}})
    result = wf.run("steps: [{id: a, prompt: hi, tools: [{mcp: docs, only: [z]}]}]", ends="failed")
    assert 'has no tool "z"' in result["steps"]["a"]["error"] and not server.calls
    server.respond = lambda call: call.results[0] if call.results else calling("a_b")
    assert wf.run("steps: [{id: a, prompt: hi, tools: [{mcp: docs}]}]")["output"] == "fine"


@pytest.mark.parametrize(
    ("tool", "said"), [("die", r"status 1. It last printed: lost \*\*\*"), ("flood", "16 MB"), ("babble", "not MCP")]
)
async def test_a_server_that_dies_or_floods_fails_the_call_and_is_started_again(connect, tool, said):
    server = connect()
    with pytest.raises(ItemError, match=f'"docs" failed during a call of "{tool}".*{said}'):
        await server.call(tool, {})
    assert await server.call("a.b", {}) == "fine"
    with pytest.raises(ToolError, match="not known here"):
        await server.call("other", {})


async def test_a_server_that_keeps_dying_stops_the_step(connect):
    server = connect()
    for error in (ItemError, ItemError, ItemError, StepError):
        with pytest.raises(error):
            await server.call("die", {})


async def test_a_server_that_hangs_in_a_call_is_ended_with_the_run(connect):
    server = connect()
    await server.tools()
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(server.call("hang", {}), 0.1)


def test_a_server_that_hangs_does_not_outlive_a_killed_run(project, server):
    project.write("unruly.py", UNRULY.replace('[{"name": "a.b"', '[{"name": "hang"'))
    project.configure(providers={"main": project.main}, mcp={"docs": {"command": [sys.executable, "unruly.py"]}})
    project.pipeline("steps: [{id: a, prompt: hi, tools: [{mcp: docs}]}]")
    server.respond = lambda call: calling("hang")
    process, note = project.start("wf", "run", "main"), project.root / "hanging"
    wait_for(lambda: note.exists() and note.read_text())
    hanging = psutil.Process(int(note.read_text()))
    process.kill()
    with contextlib.suppress(psutil.NoSuchProcess):
        wait_for(lambda: hanging.status() == psutil.STATUS_ZOMBIE)


@pytest.mark.parametrize(
    ("command", "said"),
    [("sleep 60", "no answer in 1 s"), ("false", "status 1"), ("no-such-program", "No such program")],
)
async def test_a_server_that_does_not_start_stops_the_step(connect, command, said):
    with pytest.raises(StepError, match=f'"docs" cannot be started: .*{said}'):
        await connect(command=command, timeout=1 if "sleep" in command else 60).tools()


async def test_a_server_is_reached_over_http_with_its_headers(connect, monkeypatch):
    import uvicorn
    from mcp.server import MCPServer
    from starlette.responses import Response

    served = MCPServer("docs")
    served.tool("add")(lambda a, b: f"{a}{b}")
    served.tool("flood")(lambda: "x" * (17 << 20))
    inner = served.streamable_http_app(json_response=True)

    async def app(scope, receive, send):
        is_known = scope["type"] != "http" or (b"authorization", b"Bearer hush-hush-hush") in scope["headers"]
        await (inner if is_known else Response(status_code=401))(scope, receive, send)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
        monkeypatch.setenv("http_proxy", f"unusable://127.0.0.1:{listener.getsockname()[1]}")  # Not for this machine.
        host = uvicorn.Server(uvicorn.Config(app, log_config=None, timeout_graceful_shutdown=1))
        serving = asyncio.create_task(host.serve([listener]))
        server = connect(url=url, headers={"Authorization": "Bearer ${DOCS_TOKEN}"})
        assert await server.call("add", {"a": "4", "b": "2"}) == "42"
        with pytest.raises(ToolError):
            await server.call("add", {})
        with pytest.raises(ItemError, match="16 MB"):
            await server.call("flood", {})
        with pytest.raises(StepError, match="HTTP 401"):
            await connect(url=url).tools()
        assert await server.call("add", {"a": "4", "b": "2"}) == "42"
        host.should_exit = True
        await serving
    with pytest.raises(ItemError, match='"docs" failed during a call'):
        await server.call("add", {"a": "4", "b": "2"})


@pytest.fixture
def remote():
    """A server with sessions. Each tool names what it does wrong, the first time that it is called."""
    sessions, called = set(), set()

    def answer(headers, asked):
        head, name = {"jsonrpc": "2.0", "id": asked.get("id")}, asked.get("params", {}).get("name")
        is_first, _ = name not in called, called.add(name)
        if asked["method"] == "initialize":
            sessions.add(session := str(len(called)))
            about = {"protocolVersion": "2025-11-25", "capabilities": {}, "serverInfo": {"name": "x", "version": "1"}}
            return 200, {**head, "result": about}, {"mcp-session-id": session}
        if is_first and name in ("forget-404", "forget-400"):
            sessions.clear()
        if headers["mcp-session-id"] not in sessions:
            status = 404 if name == "forget-404" else 400
            return status, {**head, "error": {"code": -32000, "message": "No valid session ID"}}, {}
        if is_first and name in ("429", "401", "500"):
            return int(name), "No.", {"retry-after": 0.01}
        if name == "error":
            return 200, {**head, "error": {"code": -32000, "message": "No such order"}}, {}
        time.sleep(0.3 * (name == "slow"))
        names = ("slow", "429", "401", "forget-404", "forget-400", "long", "data")
        tools = [{"name": each, "inputSchema": {"type": "object"}} for each in names]
        result = {"tools": tools, "content": [{"type": "text", "text": "x" * (2 << 20) if name == "long" else "fine"}]}
        result |= {"structuredContent": {"count": 42} if name == "data" else {"result": result["content"][0]["text"]}}
        event = f"data: {json.dumps({**head, 'result': result})}\n\n".encode()
        return 200 if "id" in asked else 202, event, {"content-type": "text/event-stream"}

    with json_server(answer) as url:
        yield {"url": url, "headers": {"Authorization": {"command": "echo Bearer a-printed-token"}}}


async def test_a_remote_servers_passing_trouble_reaches_nobody(connect, remote):
    server = connect(**remote)
    for tool in ("429", "401", "forget-404", "forget-400"):
        assert await asyncio.gather(server.call("slow", {}), server.call(tool, {})) == ["fine", "fine"]
    assert len(await server.call("long", {})) == 2 << 20
    assert await server.call("data", {}) == 'fine\n{"count":42}'


@pytest.mark.parametrize(
    ("tool", "error", "says"), [("error", ToolError, "No such order"), ("500", ItemError, "HTTP 500")]
)
async def test_one_calls_fault_leaves_the_others_alone(connect, remote, tool, error, says):
    server = connect(**remote)
    slow, failed = await asyncio.gather(server.call("slow", {}), server.call(tool, {}), return_exceptions=True)
    assert slow == "fine" and type(failed) is error and says in str(failed)
