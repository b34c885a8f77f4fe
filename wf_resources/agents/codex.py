"""The `codex` command."""

from __future__ import annotations

import contextlib
import json
import re
import time
from collections.abc import AsyncIterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import Field

from wf_resources.agents.activity import Activity, Books, Call, Execution, Lines
from wf_resources.agents.base import Assignment, Launch
from wf_resources.agents.vendor import VendorProvider, VendorSettings, count, events, register_secrets
from wf_resources.providers.base import Reply
from wf_resources.settings import Arguments
from wf_resources.values import Json, text_or_json, well_formed
from wf_resources.workspace.paths import open_plain, real
from wf_resources.workspace.sandbox.hosts import Host, servers_of

if TYPE_CHECKING:
    from wf_resources.workspace.process import Process
    from wf_resources.workspace.sandbox.rules import Sandbox

_FLAGS = ("exec", "--json", "--skip-git-repo-check")
_API, _SUBSCRIPTION = "https://api.openai.com", ("https://chatgpt.com", "https://auth.openai.com")
# A closed network would refuse what these ask for, at each start.
_QUIET = ("check_for_update_on_startup", "analytics.enabled", "feedback.enabled", "features.plugins", "features.apps")
_URL_IN_ARGUMENT = re.compile(r"""base_url\s*=\s*["']?([^\s"',}]+)""")
_NO_TOOLS = ("agent_message", "reasoning", "error", "todo_list")
_BLOCK = 1 << 20
# A failure has no field for the status, only a message, and for some statuses codex has words of its own.
_WORDED_STATUSES = {
    "high demand": 500,
    "at capacity": 503,
    "Quota exceeded": 402,
    "usage limit": 402,
    "refresh token": 401,
}
_STATUS = re.compile(r'\bstatus"?:? ?([45]\d\d)\b')


class CodexSettings(VendorSettings):
    key_variables = ("CODEX_API_KEY",)
    url_variable = "OPENAI_BASE_URL"

    command: Arguments = Field(default_factory=lambda: ["codex"], min_length=1, description="The program.")


class CodexProvider(VendorProvider[CodexSettings]):
    Settings = CodexSettings
    own_variables = ("CODEX_", "OPENAI_")
    folder_name, folder_variable, login_name = ".codex", "CODEX_HOME", "auth.json"
    settings_names = ("config.toml", "AGENTS.md", "prompts", "rules", "skills")

    def launch(self, command: list[str], assignment: Assignment) -> Launch:
        access, variables = assignment.access, self.settings.login(self.secrets, assignment.environment)
        # Its own sandbox cannot start inside wf's: every edit would fail, and it would still exit with 0.
        own_sandbox = "workspace-write" if access.folder in access.write else "read-only"
        argv = [*command, *_FLAGS, "--sandbox", "danger-full-access" if access.sandboxed else own_sandbox]
        if access.sandboxed:
            # It would look for settings up to the root of the project's repository, and fail on those it cannot read.
            argv += ["-c", "project_root_markers=[]"]
        if access.has_closed_network:
            argv += [word for name in _QUIET for word in ("-c", f"{name}=false")]
        if assignment.model:
            argv += ["-m", assignment.model]
        for path in access.write:
            argv += ["--add-dir", str(path)] if path != access.folder and path.is_dir() else []
        overrides = {"approval_policy": "never", "developer_instructions": assignment.system}
        overrides["model_reasoning_effort"] = assignment.effort
        if self.settings.base_url:
            overrides |= {
                "model_provider": "wf",
                "model_providers.wf.name": self.name,
                "model_providers.wf.base_url": variables["OPENAI_BASE_URL"],
                "model_providers.wf.env_key": "CODEX_API_KEY" if "CODEX_API_KEY" in variables else None,
            }
        for name, value in overrides.items():
            argv += ["-c", f"{name}={_toml(value)}"] if value else []
        return Launch([*argv, *self.further_arguments(), "-"], assignment.prompt, variables)

    @contextlib.asynccontextmanager
    async def at_home(self, sandbox: Sandbox | None, environment: Mapping[str, str]) -> AsyncIterator[dict[str, str]]:
        config = self._config(environment)
        register_secrets(config, self.secrets)
        key = {} if self.settings.base_url else self._configured_key(config, environment)
        async with self.lent(sandbox, environment):
            yield {**key, "CODEX_HOME": str(sandbox.home / ".codex")} if sandbox else key

    def servers(self, environment: Mapping[str, str]) -> list[Host]:
        urls = [url for word in self.further_arguments() for url in _URL_IN_ARGUMENT.findall(word)]
        urls.append(environment.get("OPENAI_BASE_URL"))
        if self.settings.base_url:
            return servers_of(urls)
        config = self._config(environment)
        with contextlib.suppress(KeyError, TypeError):
            return servers_of([*urls, config["model_providers"][config["model_provider"]]["base_url"]])
        urls.append(config.get("openai_base_url") or _API)
        return servers_of(
            urls if self.has_key(environment) else [*urls, config.get("chatgpt_base_url"), *_SUBSCRIPTION]
        )

    async def follow(self, process: Process, books: Books) -> None:
        sessions = real(self.folder(process.command.environment)) / "sessions"
        await CodexActivity(sessions, is_own=process.command.sandbox is not None).follow(process, books)

    def read(self, process: Process) -> Execution:
        execution, finished = Execution(""), False
        for event in events(process.stdout.text()):
            match event:
                case {"type": "item.completed", "item": {"type": "agent_message", "text": str(text)}}:
                    execution.text = text
                case {"type": "turn.completed"}:
                    finished = True
                    execution.add_tokens(_used(event.get("usage")))
                # Events of type "error" appear in good runs too.
                case {"type": "turn.failed"}:
                    error = event.get("error")
                    execution.error = str(error.get("message") if isinstance(error, dict) else error)
                    execution.http_status = _status(execution.error)
        if process.status == 0 and not finished:
            execution.error = execution.error or "it did not finish its turn"
        return execution

    def _config(self, environment: Mapping[str, str]) -> Json:
        import tomllib

        with contextlib.suppress(OSError, ValueError):
            return tomllib.loads((self.folder(environment) / "config.toml").read_text("utf-8-sig"))
        return {}

    def _configured_key(self, config: Json, environment: Mapping[str, str]) -> dict[str, str]:
        """The variable that config.toml names for its server is the command's login too."""
        try:
            name = config["model_providers"][config["model_provider"]]["env_key"]
            key = environment.get(name) or self.secrets.environment[name]
        except (KeyError, TypeError):
            return {}
        self.secrets.add(key)
        return {name: key}


class CodexActivity(Activity):
    """Its stdout tells of tools, but of tokens only at a good end. Its file of the session has them for each request.

    `is_own`: the folder holds only this execution's sessions, those of its subagents too.
    """

    def __init__(self, sessions: Path, *, is_own: bool) -> None:
        super().__init__()
        self._sessions, self._pattern = sessions, "*" if is_own else None
        self._files: dict[Path, tuple[int, Lines]] = {}
        self._searched = 0.0

    def _look(self) -> None:
        if self._pattern and time.monotonic() - self._searched > (1 if self._files else 0.05):
            self._searched = time.monotonic()
            for path in self._sessions.glob(f"*/*/*/rollout-{self._pattern}.jsonl"):
                self._files.setdefault(path, (0, Lines(self._take_usage)))
        for path, (offset, lines) in self._files.items():
            with contextlib.suppress(OSError), open_plain(path) as file:
                file.seek(offset)
                while block := file.read(_BLOCK):
                    lines.sift(block)
                self._files[path] = file.tell(), lines

    def _close(self) -> None:
        self._searched = 0
        super()._close()

    def _take(self, event: dict[str, Json]) -> bool:
        match event:
            case {"type": "thread.started", "thread_id": str(thread)} if re.fullmatch(r"[\w-]+", thread):
                self._pattern = self._pattern or f"*{thread}"
            case {"item": {"type": "agent_message"}}:
                self._will_ask_again = False
            case {"type": str(stage), "item": {"id": str(call_id), "type": str(kind), **item}} if kind not in _NO_TOOLS:
                has_failed = item.pop("status", None) in ("failed", "declined") or bool(item.pop("exit_code", None))
                results = [item.pop(name, None) for name in ("aggregated_output", "result", "error", "exit_code")]
                result = next(filter(None, results), "")
                self._look()
                self._begin_tool(call_id, kind, item)
                if stage == "item.completed":
                    self._end_tool(call_id, text_or_json(result), has_failed=has_failed)
                return False
        return True

    def _take_usage(self, event: dict[str, Json]) -> bool:
        match event:
            case {"type": "token_usage_record", "payload": {"usage": dict(usage)} as record}:
                self._ended.append(Call(str(record.get("model") or ""), used=_used(usage)))
        return False


def _used(usage: Json) -> Reply:
    cached, written = count(usage, "cached_input_tokens"), count(usage, "cache_write_input_tokens")
    read, said = count(usage, "input_tokens"), count(usage, "output_tokens")
    return Reply("", read, said, cached_tokens=cached, cache_write_tokens=written)


def _status(message: str) -> int | None:
    if found := _STATUS.search(message):
        return int(found[1])
    return next((status for words, status in _WORDED_STATUSES.items() if words in message), None)


def _toml(text: str) -> str:
    """A JSON string is one in TOML too, but for surrogate pairs and DEL."""
    return json.dumps(well_formed(text), ensure_ascii=False).replace("\x7f", "\\u007f")
