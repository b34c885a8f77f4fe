"""What claude and codex share: settings, a login, and JSON on stdout."""

from __future__ import annotations

import contextlib
from collections.abc import AsyncIterator, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, TypeVar

from pydantic import Field

from wf_resources.agents.base import AgentProvider, AgentSettings
from wf_resources.settings import Arguments
from wf_resources.values import Json, decode

if TYPE_CHECKING:
    from wf_resources.agents.login import Login
    from wf_resources.secrets import Secrets
    from wf_resources.workspace.sandbox.rules import Sandbox

_SECRET_NAMES = ("token", "secret", "password", "authorization")
_SHORTEST_KEY = 16


class VendorSettings(AgentSettings):
    key_variables: ClassVar[tuple[str, ...]]
    """Where the command looks for a key. `api_key` sets the first."""
    url_variable: ClassVar[str]

    args: Arguments = Field(default_factory=list, description="Further arguments of the command.")
    api_key: str | None = Field(None, description="The key, usually as ${VARIABLE}.")
    base_url: str | None = Field(None, description="The address of the server.")

    def secret_texts(self) -> list[str]:
        return [*filter(None, [self.api_key]), *(f"${{{name}:-}}" for name in self.key_variables)]

    def login(self, secrets: Secrets, given: Mapping[str, str]) -> dict[str, str]:
        """The variables that tell the command where to call and with which key. `given` wins over the user's own."""
        known = {**secrets.environment, **given}
        variables = {name: known[name] for name in (*self.key_variables, self.url_variable) if known.get(name)}
        if self.api_key:
            variables |= dict.fromkeys(self.key_variables, "") | {self.key_variables[0]: secrets.expand(self.api_key)}
        if self.base_url:
            variables[self.url_variable] = secrets.expand(self.base_url)
        for name in self.key_variables:
            secrets.add(variables.get(name, ""))
        return variables


def events(stdout: str) -> Iterator[dict[str, Json]]:
    """The JSON objects in a command's output, be it one document or one on each line, among other lines."""
    import json

    for parts in ([stdout], stdout.split("\n")):
        found = []
        for part in parts:
            with contextlib.suppress(ValueError, RecursionError):
                # Unlike `decode`, this takes the lone surrogates that JavaScript writes.
                value = json.loads(part)
                found += value if isinstance(value, list) else [value]
        if found:
            yield from (event for event in found if isinstance(event, dict))
            return


def count(usage: Json, name: str) -> int:
    return usage[name] if isinstance(usage, dict) and isinstance(usage.get(name), int) else 0


def register_secrets(value: Json, secrets: Secrets) -> None:
    """An agent can print its own settings, so the tokens in them are masked."""
    for name, part in value.items() if isinstance(value, dict) else ():
        if isinstance(part, str):
            # A short "key" is a name, such as that of a Jira project, and masking it would spoil results.
            is_key = name.lower().endswith("key") and name != "env_key" and len(part) >= _SHORTEST_KEY
            if is_key or name.lower().endswith(_SECRET_NAMES):
                secrets.add(part.removeprefix("Bearer "))
        register_secrets(part, secrets)


def read_object(path: Path) -> dict[str, Json]:
    with contextlib.suppress(OSError, ValueError):
        if isinstance(value := decode(path.read_bytes()), dict):
            return value
    return {}


def home_of(environment: Mapping[str, str]) -> Path:
    return Path(environment.get("HOME") or Path.home())


S = TypeVar("S", bound=VendorSettings)


class VendorProvider(AgentProvider[S]):
    folder_name: ClassVar[str]
    """Of the command's own folder in a home."""
    folder_variable: ClassVar[str]
    """Names another place for that folder."""
    login_name: ClassVar[str]
    settings_names: ClassVar[tuple[str, ...]]
    """The files and folders there that a confined command gets a copy of."""
    _login: Login | None = None

    def folder(self, environment: Mapping[str, str]) -> Path:
        return Path(environment.get(self.folder_variable) or home_of(environment) / self.folder_name)

    def further_arguments(self) -> list[str]:
        return [self._located(self._setting(word)) for word in self.settings.args]

    def has_key(self, environment: Mapping[str, str]) -> bool:
        """If not, the command uses the login in its own file."""
        return any(environment.get(name) for name in self.settings.key_variables)

    def login_version(self) -> object:
        return self._login and self._login.read()

    @contextlib.asynccontextmanager
    async def lent(self, sandbox: Sandbox | None, environment: Mapping[str, str]) -> AsyncIterator[None]:
        """Copies the login and the settings beside it into the sandbox's home, for one execution.

        In the real settings, the command could plant a hook that runs unconfined. Only a renewed login comes back.
        """
        import shutil

        from wf_resources.agents.login import Login, rescue_command

        login = self.folder(environment) / self.login_name
        if not self._login or self._login.path != login:
            self._login = Login(login, lambda content: register_secrets(content, self.secrets))
        copy = None
        if sandbox:
            copy = sandbox.home / self.folder_name / login.name
            copy.parent.mkdir()
            for name in self.settings_names:
                with contextlib.suppress(OSError):
                    source, target = login.with_name(name), copy.with_name(name)
                    if source.is_dir():
                        shutil.copytree(source, target, ignore=shutil.ignore_patterns(".git", "node_modules"))
                    else:
                        shutil.copy(source, target)
            sandbox.if_orphaned[:] = rescue_command(copy, login)
        async with self._login.used(copy, may_renew=not self.has_key(environment)):
            yield
