"""The two ways to a server. Unlike the SDK's own, they bound what it sends, and keep its stderr off the terminal."""

import asyncio
import contextlib
import errno
import os
import random
import re
import shutil
import signal
import sys
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import anyio
import httpx2
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.message import SessionMessage
from mcp_types import jsonrpc_message_adapter

from wf_resources.outbound import find_proxy, trusted
from wf_resources.providers.hosted.faults import asked_wait
from wf_resources.secrets import Secrets
from wf_resources.secrets.commands import Headers
from wf_resources.values import decode

_MOST_WAITS = 8
_LONGEST_PAUSE_S = 8.0
_FORGOTTEN = re.compile(rb"session.?id|session not found|not initiali[sz]ed", re.IGNORECASE)
_LARGEST_MB = 16
_FLOOD = f"it sent more than {_LARGEST_MB} MB at once"
_MOST_STRAY_LINES = 10_000
_KEPT_STDERR = 16_384
_EXIT_S = 1.0
# A server that hangs would never notice that wf was killed. Python's own changes to the process are undone.
_DYING_WITH_WF = """import ctypes, os, signal, sys
ctypes.CDLL(None).prctl(1, signal.SIGKILL)
signal.signal(signal.SIGPIPE, signal.SIG_DFL)
os.environ.pop("LC_CTYPE", None)
os.execvp(sys.argv[1], sys.argv[1:])"""


class Trouble:
    """What a transport learns of why the server failed."""

    def __init__(self) -> None:
        self.cause: str | None = None
        self.stderr = b""


@contextlib.asynccontextmanager
async def over_stdio(
    argv: Sequence[str], folder: Path, environment: Mapping[str, str], trouble: Trouble
) -> AsyncIterator[Any]:
    if not shutil.which(folder / argv[0] if "/" in argv[0] else argv[0], path=environment.get("PATH")):
        raise FileNotFoundError(errno.ENOENT, "No such program", argv[0])
    if sys.platform == "linux":
        argv = [sys.executable, "-I", "-S", "-c", _DYING_WITH_WF, *argv]
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(
        *argv,
        stdin=pipe,
        stdout=pipe,
        stderr=pipe,
        cwd=folder,
        env=environment,
        start_new_session=True,
        limit=_LARGEST_MB << 20,
    )
    assert process.stdin and process.stdout and process.stderr
    stdin, stdout, stderr = process.stdin, process.stdout, process.stderr
    to_client, received = anyio.create_memory_object_stream[SessionMessage | Exception]()
    sent, from_client = anyio.create_memory_object_stream[SessionMessage]()

    async def read() -> None:
        with to_client, contextlib.suppress(anyio.BrokenResourceError):
            trouble.cause = await _pass_on(stdout, to_client.send)
            if not trouble.cause:
                await asyncio.wait([exited], timeout=_EXIT_S)
                status = process.returncode
                trouble.cause = "it closed its output" if status is None else f"it exited with status {status}"

    async def write() -> None:
        with from_client:
            async for each in from_client:
                with contextlib.suppress(OSError):  # The reader finds out why.
                    stdin.write(each.message.model_dump_json(by_alias=True, exclude_unset=True).encode() + b"\n")
                    await stdin.drain()

    async def listen() -> None:
        while chunk := await stderr.read(1 << 16):
            trouble.stderr = (trouble.stderr + chunk)[-_KEPT_STDERR:]
            await asyncio.sleep(0)

    exited = asyncio.create_task(process.wait())
    tasks = [asyncio.create_task(work()) for work in (read, write, listen)]
    try:
        yield received, sent
    finally:
        try:
            stdin.close()
            await asyncio.wait([exited], timeout=_EXIT_S)
        finally:
            with contextlib.suppress(OSError):
                os.killpg(process.pid, signal.SIGKILL)
            for task in tasks:
                task.cancel()
            received.close()
            sent.close()
        # The pipes close only once they are read to their end.
        await asyncio.wait(tasks)
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_EXIT_S):
                await process.communicate()


async def _pass_on(stdout: asyncio.StreamReader, send: Callable[[SessionMessage], Any]) -> str | None:
    """Until the output ends, or has the fault that is returned. Servers print a banner or a log line by mistake."""
    stray = 0
    while stray < _MOST_STRAY_LINES:
        try:
            line = await stdout.readline()
        except ValueError:
            return _FLOOD
        if not line:
            return None
        try:
            message = jsonrpc_message_adapter.validate_json(line, by_name=False)
        except ValueError:
            stray += 1
        else:
            stray = 0
            await send(SessionMessage(message))
    return f"it printed {_MOST_STRAY_LINES:,} lines that are not MCP"


class CallFault(httpx2.RequestError):
    """The SDK makes it the cause of one call's error, and leaves the other calls alone."""


class SessionLost(CallFault):
    """The server has forgotten this client, and did not run the call."""


class _Patient(httpx2.Auth):
    """Sends a request again that did nothing: one that the server put off, or whose printed key it refused."""

    def __init__(self, headers: Headers) -> None:
        self._headers = headers

    async def async_auth_flow(self, request: httpx2.Request) -> AsyncGenerator[httpx2.Request, httpx2.Response]:
        is_renewed = False
        for waits in range(_MOST_WAITS + 1):
            request.headers.update(sent := await self._headers.current())
            response = yield request
            status, asked = response.status_code, asked_wait(response.headers, {})
            if status == 401 and not is_renewed and self._headers.renew(sent):
                is_renewed = True
            elif request.method == "POST" and waits < _MOST_WAITS and (status == 429 or (status == 503 and asked)):
                await asyncio.sleep((asked or min(2**waits / 2, _LONGEST_PAUSE_S)) * random.uniform(1, 1.2))
            else:
                break
        if status >= 400 and request.method == "POST" and decode(request.content).get("method") == "tools/call":
            said = await response.aread()
            if "mcp-session-id" in request.headers and (status == 404 or (status == 400 and _FORGOTTEN.search(said))):
                raise SessionLost("it forgot the session")
            # With a 400, the protocol itself may refuse a call's arguments.
            if status != 400 or b'"jsonrpc"' not in said:
                raise CallFault(f"it answered HTTP {status}")


class _Bounded(httpx2.AsyncByteStream):
    def __init__(self, stream: Any) -> None:
        self._stream = stream

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for chunk in self._stream:
            if (size := size + len(chunk)) > _LARGEST_MB << 20:
                raise CallFault(_FLOOD)
            yield chunk

    async def aclose(self) -> None:
        await self._stream.aclose()


@contextlib.asynccontextmanager
async def over_http(url: str, headers: Headers, secrets: Secrets, trouble: Trouble) -> AsyncIterator[Any]:
    async def inspect(response: httpx2.Response) -> None:
        if response.request.method == "POST":
            response.stream = _Bounded(response.stream)
            # A 400 or a 404 may be the protocol's own way to refuse one request.
            is_broken = response.status_code > 400 and response.status_code != 404
            trouble.cause = f"it answered HTTP {response.status_code}" if is_broken else None

    # The same way out as for a model, which `.env` may name too.
    transport = httpx2.AsyncHTTPTransport(proxy=find_proxy(url, secrets.environment), verify=trusted(secrets))
    async with (
        httpx2.AsyncClient(
            transport=transport, auth=_Patient(headers), timeout=None, event_hooks={"response": [inspect]}
        ) as client,
        streamable_http_client(
            url, http_client=client, max_sse_event_size=2 * _LARGEST_MB << 20, keep_open_on_network_error=True
        ) as streams,
    ):
        yield streams
