"""Keys that a command prints, such as a cloud's short-lived tokens, and the headers that carry them."""

import asyncio
import math
import re
import subprocess
import time
from collections.abc import Mapping

from pydantic import Field

from wf_resources.errors import ProviderUnusable
from wf_resources.secrets import Secrets
from wf_resources.settings import Arguments, Duration, Settings

_TIMEOUT_S = 60
_SHOWN_STDERR = 300
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)


class KeyCommand(Settings):
    command: Arguments = Field(min_length=1, description="Prints the key. It runs in the project's folder.")
    every: Duration | None = Field(None, description="How long a key is used. Default: until it is refused.")


class _PrintedKey:
    """`owner` starts the sentence of an error. Its coroutines all run on one loop, and raise ProviderUnusable."""

    def __init__(self, settings: KeyCommand, secrets: Secrets, owner: str) -> None:
        self._settings, self._secrets, self._owner = settings, secrets, owner
        self._key, self._until = "", 0.0
        self._fetching: asyncio.Task[None] | None = None

    async def get(self) -> str:
        if time.time() >= self._until:
            # All who need it now share one run of the command, and its failure.
            if not self._fetching or self._fetching.done():
                self._fetching = asyncio.create_task(self._fetch())
            await asyncio.shield(self._fetching)
        return self._key

    def refused(self, sent: str) -> None:
        if sent.endswith(self._key):
            self._until = 0

    async def _fetch(self) -> None:
        secrets, began = self._secrets, time.time()
        argv = [secrets.expand(word) for word in self._settings.command]
        try:
            process = await asyncio.create_subprocess_exec(
                *argv,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                cwd=secrets.project,
                env=secrets.environment,
            )
        except OSError as error:
            raise self._failure(f"cannot be started: {error.strerror}") from None
        try:
            printed, said = await asyncio.wait_for(process.communicate(), _TIMEOUT_S)
        except TimeoutError:
            raise self._failure(f"did not end in {_TIMEOUT_S} s") from None
        finally:
            if process.returncode is None:
                process.kill()
        key = printed.decode("utf-8-sig", "replace").strip()
        if process.returncode:
            last = secrets.mask_text(" ".join(said.decode(errors="replace").split()))[-_SHOWN_STDERR:]
            raise self._failure(f"exited with status {process.returncode}: {last}".rstrip(":. "))
        if not (key and key.isascii() and key.isprintable()):
            raise self._failure("must print one line of plain text, with the key alone")
        secrets.add_credential(key)
        self._key, self._until = key, began + (self._settings.every or math.inf)

    def _failure(self, what: str) -> ProviderUnusable:
        program = self._settings.command[0]
        return ProviderUnusable(f'{self._owner} has no key: its command "{program}" {what}. Check it in wf.yaml.')


class Headers:
    """The headers of each request to one server. `owner` starts the sentence of an error."""

    def __init__(self, secrets: Secrets, owner: str) -> None:
        self._secrets, self._owner = secrets, owner
        self._values: dict[str, tuple[str, str | _PrintedKey]] = {}

    def set(self, name: str, value: str | KeyCommand, start: str = "") -> None:
        """Replaces the header of this name in any letter case. `start` stands before the value."""
        if not _HEADER_NAME.fullmatch(name) or (isinstance(value, str) and not value.isprintable()):
            problem = f"Its header {name!r} holds a line break or another character that HTTP forbids."
            raise ProviderUnusable(f"{self._owner} cannot be used. {problem}")
        self._values = {known: old for known, old in self._values.items() if known.lower() != name.lower()}
        self._values[name] = start, value if isinstance(value, str) else _PrintedKey(value, self._secrets, self._owner)

    async def current(self) -> dict[str, str]:
        return {
            name: start + (value if isinstance(value, str) else await value.get())
            for name, (start, value) in self._values.items()
        }

    def renew(self, sent: Mapping[str, str]) -> bool:
        """After a 401 to these headers, says whether new ones are worth a try. A key renewed since then stays."""
        printed = {name: value for name, (_, value) in self._values.items() if isinstance(value, _PrintedKey)}
        for name, key in printed.items():
            key.refused(sent[name])
        return bool(printed)
