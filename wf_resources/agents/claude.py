"""The `claude` command."""

from __future__ import annotations

import contextlib
import time
from collections.abc import AsyncIterator, Mapping
from typing import TYPE_CHECKING

from pydantic import Field

from wf_resources.agents.activity import Activity, Books, Call, Execution
from wf_resources.agents.base import Assignment, Launch
from wf_resources.agents.vendor import (
    VendorProvider,
    VendorSettings,
    count,
    events,
    home_of,
    read_object,
    register_secrets,
)
from wf_resources.providers.base import Reply
from wf_resources.settings import Arguments
from wf_resources.values import Json, encode
from wf_resources.workspace.sandbox.hosts import Host, servers_of

if TYPE_CHECKING:
    from wf_resources.workspace.process import Process
    from wf_resources.workspace.sandbox.rules import Sandbox

# Skipping permissions altogether is refused to root.
_FLAGS = ("-p", "--permission-mode", "acceptEdits", "--no-session-persistence")
# Only the partial messages tell how many tokens a reply came to.
_STREAM = ("--output-format", "stream-json", "--verbose", "--include-partial-messages")
_API, _RENEWAL = "https://api.anthropic.com", "https://platform.claude.com"
_DEFAULTS = {
    # Left alone, it retries even a wrong key for minutes.
    "CLAUDE_CODE_MAX_RETRIES": "2",
    "DISABLE_AUTOUPDATER": "1",
}


class ClaudeSettings(VendorSettings):
    key_variables = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN")
    url_variable = "ANTHROPIC_BASE_URL"

    command: Arguments = Field(default_factory=lambda: ["claude"], min_length=1, description="The program.")


class ClaudeProvider(VendorProvider[ClaudeSettings]):
    Settings = ClaudeSettings
    reports_cost = True
    own_variables = (
        *("ANTHROPIC_", "CLAUDE_", "DISABLE_", "MCP_"),
        *("BASH_DEFAULT_", "BASH_MAX_", "MAX_THINKING_", "API_TIMEOUT_"),
    )
    folder_name, folder_variable, login_name = ".claude", "CLAUDE_CONFIG_DIR", ".credentials.json"
    settings_names = ("settings.json", "CLAUDE.md", "agents", "commands", "hooks", "rules", "skills")

    def launch(self, command: list[str], assignment: Assignment) -> Launch:
        argv = [*command, *_FLAGS, *_STREAM, "--allowedTools", "Bash"]
        if assignment.model:
            argv += ["--model", assignment.model]
        if assignment.effort:
            argv += ["--effort", assignment.effort]
        if assignment.system:
            argv += ["--append-system-prompt", assignment.system]
        for path in assignment.access.read:
            argv += ["--add-dir", str(path)] if path.is_dir() else []
        argv += self.further_arguments()
        defaults = {name: value for name, value in _DEFAULTS.items() if name not in assignment.environment}
        if assignment.access.has_closed_network:
            defaults["CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC"] = "1"
        return Launch(argv, assignment.prompt, defaults | self.settings.login(self.secrets, assignment.environment))

    @contextlib.asynccontextmanager
    async def at_home(self, sandbox: Sandbox | None, environment: Mapping[str, str]) -> AsyncIterator[dict[str, str]]:
        chosen, folder = environment.get(self.folder_variable), self.folder(environment)
        state = read_object((folder if chosen else home_of(environment)) / ".claude.json")
        state.pop("projects", None)
        for settings in (state, read_object(folder / "settings.json")):
            register_secrets(settings, self.secrets)
        async with self.lent(sandbox, environment):
            if sandbox is None:
                yield {}
                return
            home, copy = sandbox.home, sandbox.home / ".claude"
            if state:
                ((copy if chosen else home) / ".claude.json").write_bytes(encode(state))
            yield {"CLAUDE_CODE_TMPDIR": str(home.parent)} | ({"CLAUDE_CONFIG_DIR": str(copy)} if chosen else {})

    def servers(self, environment: Mapping[str, str]) -> list[Host]:
        configured = read_object(self.folder(environment) / "settings.json").get("env")
        places = (environment, configured if isinstance(configured, dict) else {})
        urls = [each["ANTHROPIC_BASE_URL"] for each in places if each.get("ANTHROPIC_BASE_URL")] or [_API]
        return servers_of(urls if self.has_key(environment) else [*urls, _RENEWAL])

    async def follow(self, process: Process, books: Books) -> None:
        await ClaudeActivity().follow(process, books)

    def read(self, process: Process) -> Execution:
        results = [event for event in events(process.stdout.text()) if "result" in event or "is_error" in event]
        if not results:
            return Execution("", error="it printed no result" if process.status == 0 else None)
        result = results[-1]
        text, cost = str(result.get("result") or ""), result.get("total_cost_usd")
        execution = Execution(text, cost_usd=cost if isinstance(cost, int | float) else None)
        execution.add_tokens(_used(result.get("usage")))
        # After an API error `subtype` stays "success", and the exit status may be 0.
        if result.get("is_error") or str(result.get("subtype")).startswith("error"):
            execution.error = text or str(result.get("errors") or result.get("subtype"))
            # With no login it sends nothing, so there is no status.
            status = 401 if result.get("api_error") == "no_credential" else result.get("api_error_status")
            execution.http_status = status if isinstance(status, int) else None
        return execution


class ClaudeActivity(Activity):
    """A message comes as an `assistant` event for each of its parts, and unless a subagent's also as a stream."""

    def __init__(self) -> None:
        super().__init__()
        self._streaming: dict[str, Json] | None = None
        self._began = 0.0
        self._counted: set[str] = set()

    def _close(self) -> None:
        self._end_stream()
        super()._close()

    def _take(self, event: dict[str, Json]) -> bool:
        match event:
            case {"type": "stream_event", "event": {"type": "message_start", "message": dict(message)}}:
                self._end_stream()
                self._streaming, self._began = message, time.time()
                self._will_ask_again = False
            case {"type": "stream_event", "event": {"type": "message_delta", "usage": dict(usage)}} if self._streaming:
                final = {name: figure for name, figure in usage.items() if figure}
                self._streaming["usage"] = {**(self._streaming.get("usage") or {}), **final}
                self._end_stream()
            case {"type": "assistant", "message": {"content": list(parts)} as message}:
                self._will_ask_again = bool(event.get("parent_tool_use_id"))
                if not self._streaming or self._streaming.get("id") != message.get("id"):
                    self._count(message, time.time())
                for part in parts:
                    if isinstance(part, dict) and part.get("type") == "tool_use":
                        self._begin_tool(str(part.get("id")), str(part.get("name")), part.get("input"))
            case {"type": "user", "message": {"content": list(parts)}}:
                for part in parts:
                    if isinstance(part, dict) and part.get("type") == "tool_result":
                        text = _text(part.get("content"))
                        self._end_tool(str(part.get("tool_use_id")), text, has_failed=bool(part.get("is_error")))
        return event.get("type") not in ("stream_event", "assistant", "user")

    def _end_stream(self) -> None:
        if self._streaming:
            self._count(self._streaming, self._began)
        self._streaming = None

    def _count(self, message: Mapping[str, Json], began: float) -> None:
        used, name = _used(message.get("usage")), str(message.get("id"))
        # Some servers give all their messages one id, but each stream is a request.
        if (used.input_tokens or used.output_tokens) and (message is self._streaming or name not in self._counted):
            self._counted.add(name)
            self._ended.append(Call(str(message.get("model") or ""), used=used, began=began))


def _text(content: Json) -> str:
    if not isinstance(content, list):
        return str(content or "")
    return "\n".join(str(part.get("text", f"[{part.get('type')}]")) for part in content if isinstance(part, dict))


def _used(usage: Json) -> Reply:
    cached, written = count(usage, "cache_read_input_tokens"), count(usage, "cache_creation_input_tokens")
    read = count(usage, "input_tokens") + cached + written
    return Reply("", read, count(usage, "output_tokens"), cached_tokens=cached, cache_write_tokens=written)
