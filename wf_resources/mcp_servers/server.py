"""One MCP server, for the length of a run. Nothing outside this package knows the SDK."""

import asyncio
import contextlib
import logging
from functools import cached_property
from pathlib import Path
from typing import Any

import mcp
from mcp.client.stdio import get_default_environment
from mcp.shared.exceptions import ConnectionClosedError
from mcp_types import PARSE_ERROR, CallToolResult

from wf_resources.errors import ItemError, StepError, ToolError
from wf_resources.mcp_servers.settings import McpSettings
from wf_resources.mcp_servers.transports import CallFault, SessionLost, Trouble, over_http, over_stdio
from wf_resources.providers.messages import Tool
from wf_resources.secrets import Secrets
from wf_resources.secrets.commands import Headers, KeyCommand
from wf_resources.values import Json, decode, encode

_START_S = 30.0
_MOST_STARTS = 3
"""With no answered call between them."""
_MOST_PAGES = 100
_SHOWN_STDERR = 500

# It would print tracebacks for failures that are reported here.
logging.getLogger("mcp").addHandler(logging.NullHandler())
logging.getLogger("mcp").propagate = False


class _Connection:
    """The SDK's client must be entered and left by one task, so it has one of its own."""

    def __init__(self, transport: Any, trouble: Trouble) -> None:
        self.trouble = trouble
        self.client = mcp.Client(transport)
        self.tools: list[Tool] = []
        self.ready, self.leaving = asyncio.Event(), asyncio.Event()
        self.is_retired = False
        """It takes no further call, and ends once those under way have."""
        self.calls = 0
        self.task = asyncio.create_task(self._hold())

    async def _hold(self) -> None:
        try:
            async with self.client:
                cursor = None
                for _ in range(_MOST_PAGES):
                    page = await self.client.list_tools(cursor=cursor)
                    self.tools += [
                        {"name": tool.name, "description": tool.description or "", "parameters": tool.input_schema}
                        for tool in page.tools
                    ]
                    if not (cursor := page.next_cursor):
                        break
                self.ready.set()
                await self.leaving.wait()
        except Exception as error:
            self.trouble.cause = self.trouble.cause or _cause(error)
        finally:
            self.leaving.set()
            self.ready.set()

    async def close(self) -> None:
        self.leaving.set()
        if not self.ready.is_set():
            self.task.cancel()
        await asyncio.wait([self.task], timeout=3)
        self.task.cancel()


class McpServer:
    """Starts when it is first needed, and again if it dies. Its coroutines all run on the run's loop."""

    def __init__(self, name: str, settings: McpSettings, secrets: Secrets, project: Path) -> None:
        self._name, self._settings, self._secrets, self._project = name, settings, secrets, project
        self._connection: _Connection | None = None
        self._starting = asyncio.Lock()
        self._starts = 0
        self._verdict: str | None = None
        self._retired: list[_Connection] = []

    async def tools(self) -> list[Tool]:
        return (await self._connected()).tools

    async def call(self, tool: str, arguments: dict[str, Json]) -> str:
        """Raises ToolError for what the model should hear of, and ItemError if the server is lost."""
        result = None
        while result is None:
            result = await self._call(await self._connected(), tool, arguments)
        self._starts = 0
        if result.is_error:
            raise ToolError(_text(result))
        return _text(result)

    async def close(self) -> None:
        await asyncio.gather(*(each.close() for each in (self._connection, *self._retired) if each))

    async def _call(self, connection: _Connection, tool: str, arguments: dict[str, Json]) -> CallToolResult | None:
        """None: the call was not run, and needs a new session."""
        connection.calls += 1
        try:
            return await connection.client.call_tool(tool, arguments)
        except Exception as error:
            is_garbled = isinstance(error, mcp.MCPError) and error.code == PARSE_ERROR
            if not (isinstance(error, ConnectionClosedError) or is_garbled or connection.leaving.is_set()):
                raise ToolError(_cause(error)) from None
            connection.is_retired, trouble = True, connection.trouble
            # Over HTTP each call has a fault of its own.
            is_own = self._settings.url and not connection.leaving.is_set()
            trouble.cause = _cause(error) if is_own else trouble.cause or _cause(error)
            if isinstance(error.__cause__, SessionLost):
                return None
            raise ItemError(self._describe(f'failed during a call of "{tool}"', trouble)) from None
        finally:
            connection.calls -= 1
            if connection.is_retired and not connection.calls:
                connection.leaving.set()

    async def _connected(self) -> _Connection:
        async with self._starting:
            if (old := self._connection) and not (
                self._verdict or old.is_retired or old.leaving.is_set() or self._has_exited(old)
            ):
                if old.ready.is_set():
                    return old
            elif old and self._starts >= _MOST_STARTS:
                self._verdict = self._verdict or self._describe(f"failed {self._starts} times in a row", old.trouble)
            if self._verdict:
                raise StepError(self._verdict)
            if old and old.calls:
                old.is_retired = True
                self._retired = [old, *(each for each in self._retired if not each.task.done())]
            elif old:
                await old.close()
            self._starts += 1
            trouble, seconds = Trouble(), self._settings.timeout or _START_S
            new = self._connection = _Connection(self._transport(trouble), trouble)
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    await new.ready.wait()
            if new.ready.is_set() and not new.leaving.is_set():
                return new
            trouble.cause = trouble.cause or f"no answer in {seconds:g} s"
            self._verdict = self._describe("cannot be started" if self._settings.command else "cannot be used", trouble)
            await new.close()
            raise StepError(self._verdict)

    @cached_property
    def _headers(self) -> Headers:
        headers = Headers(self._secrets, f'MCP server "{self._name}"')
        for name, given in {"Accept-Encoding": "identity", **self._settings.headers}.items():
            headers.set(name, given if isinstance(given, KeyCommand) else self._secrets.expand(str(given)).strip())
        return headers

    def _has_exited(self, connection: _Connection) -> bool:
        return bool(self._settings.command and connection.trouble.cause)

    def _transport(self, trouble: Trouble) -> Any:
        settings, secrets = self._settings, self._secrets
        for text in settings.secret_texts():
            secrets.add_credential(secrets.expand(text))
        if settings.url:
            return over_http(secrets.expand(settings.url), self._headers, secrets, trouble)
        given = {name: secrets.value(name) for name in settings.env}
        argv = [secrets.expand(word) for word in settings.command]
        return over_stdio(argv, self._project, get_default_environment() | given, trouble)

    def _describe(self, what: str, trouble: Trouble) -> str:
        stderr = self._secrets.mask_text(trouble.stderr.decode(errors="replace")).strip().splitlines()
        printed = f" It last printed: {stderr[-1][:_SHOWN_STDERR].rstrip('.')}." if stderr else ""
        cause = self._secrets.mask_text(trouble.cause or "the connection closed").rstrip(".")
        return f'MCP server "{self._name}" {what}: {cause}.{printed} Check it, and its entry under `mcp` in wf.yaml.'


def _cause(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error.__cause__, CallFault):
        return str(error.__cause__)
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return str(error) or type(error).__name__


def _text(result: CallToolResult) -> str:
    parts = []
    for part in result.content:
        text = getattr(getattr(part, "resource", part), "text", None)
        parts.append(str(getattr(part, "uri", f"[{part.type}, which is not passed on]")) if text is None else text)
    if (data := result.structured_content) is not None and not _says(parts, data):
        parts.append(encode(data).decode())
    return "\n".join(parts)


def _says(parts: list[str], data: Json) -> bool:
    """Most servers give their data as text too. The SDK's wraps what is no object, and gives a list part by part."""

    def is_same(text: str, value: Json) -> bool:
        with contextlib.suppress(ValueError):
            return bool(text == value or decode(text) == value)
        return False

    inner = data["result"] if isinstance(data, dict) and data.keys() == {"result"} else data
    is_listed = isinstance(inner, list) and 0 < len(inner) == len(parts) and all(map(is_same, parts, inner))
    return is_listed or any(is_same(part, data) or is_same(part, inner) for part in parts)
