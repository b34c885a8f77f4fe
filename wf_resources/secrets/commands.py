"""Keys that a command prints, such as a cloud's short-lived tokens."""

import asyncio
import math
import subprocess
import time
from collections.abc import Mapping

from pydantic import Field

from wf_resources.errors import ProviderUnusable
from wf_resources.secrets import Secrets
from wf_resources.settings import Arguments, Duration, Settings

_TIMEOUT_S = 60
_SHOWN_STDERR = 300


class KeyCommand(Settings):
    command: Arguments = Field(min_length=1, description="Prints the key. It runs in the project's folder.")
    every: Duration | None = Field(None, description="How long a key is used. Default: until it is refused.")


class PrintedKey:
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
        secrets.add(key)
        secrets.add(key.rpartition(" ")[2])  # The token of `Bearer TOKEN`.
        self._key, self._until = key, began + (self._settings.every or math.inf)

    def _failure(self, what: str) -> ProviderUnusable:
        program = self._settings.command[0]
        return ProviderUnusable(f'{self._owner} has no key: its command "{program}" {what}. Check it in wf.yaml.')


class PrintedHeaders(dict[str, tuple[str, PrintedKey]]):
    """By header: what stands before the key, and the key."""

    async def current(self) -> dict[str, str]:
        return {name: start + await key.get() for name, (start, key) in self.items()}

    def refused(self, sent: Mapping[str, str]) -> None:
        """After a 401 to a request with these headers. A key that has been renewed since then stays."""
        for name, (_, key) in self.items():
            key.refused(sent[name])
