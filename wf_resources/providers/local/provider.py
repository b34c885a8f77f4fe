"""Loads each model when it is first asked for, and gives calls their turns."""

from __future__ import annotations

import asyncio
import sys
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from wf_resources.errors import AttemptTimeout
from wf_resources.providers.base import Observer, Provider, Reply, Request
from wf_resources.providers.limits import Clock, Limits
from wf_resources.providers.local.files import fingerprint, gguf_path
from wf_resources.providers.local.settings import DEFAULT_CHAT_MODEL, DEFAULT_EMBEDDING_MODEL, LocalSettings
from wf_resources.secrets import Secrets
from wf_resources.values import Json

if TYPE_CHECKING:
    from wf_resources.providers.local.runtime import Runtime

_READ_SIZE = 1 << 24


class LocalProvider(Provider[LocalSettings]):
    Settings = LocalSettings
    reports_cost = takes_tools = True

    def __init__(self, name: str, settings: LocalSettings, secrets: Secrets, project: Path) -> None:
        super().__init__(name, settings, secrets, project)
        self._loads: dict[tuple[str, bool], asyncio.Task[Runtime]] = {}

    def identity(self, model: str | None) -> Json:
        return [self.settings.type, fingerprint(self._model(model), self.project), self.settings.temperature]

    async def ask(self, request: Request, observer: Observer) -> Reply:
        from wf_resources.providers.local.chat import chat

        runtime = await self._runtime(self._model(request.model), observer, embedding=False)
        # How long a call is shows only afterwards, so it is counted toward `tpm` then.
        await self._limits.enter(0, observer)
        try:
            observer.admit()
            async with asyncio.timeout(request.timeout):
                reply = await chat(runtime, request, self.settings, observer)
            self._limits.answered(reply.input_tokens + reply.output_tokens)
        except TimeoutError:
            raise AttemptTimeout(
                f"The local model timed out after {request.timeout:g} s. Raise the step's `timeout`."
            ) from None
        finally:
            self._limits.leave()
        reply.cost_usd = 0.0
        return reply

    async def embed(self, texts: Sequence[str], model: str | None, observer: Observer) -> list[list[float]]:
        from wf_resources.providers.local.embedding import embed

        if not texts:
            return []
        model = self._model(model)
        if model == DEFAULT_CHAT_MODEL:
            model = DEFAULT_EMBEDDING_MODEL
        return await embed(await self._runtime(model, observer, embedding=True), texts)

    async def close(self) -> None:
        loads, self._loads = self._loads.values(), {}
        for load in loads:
            load.cancel()
        for runtime in await asyncio.gather(*loads, return_exceptions=True):
            if not isinstance(runtime, BaseException):
                await runtime.close()

    @cached_property
    def _limits(self) -> Limits:
        """Each machine has its own cores, so these are never shared with workers."""
        return Limits(self.name, self.settings, Clock(), self.project)

    def _model(self, model: str | None) -> str:
        return self.secrets.expand(model or self.settings.model or DEFAULT_CHAT_MODEL)

    async def _runtime(self, model: str, observer: Observer, *, embedding: bool) -> Runtime:
        """All callers share one load, and its failure; one that is cancelled does not stop it for the others."""
        if (model, embedding) not in self._loads:
            self._loads[model, embedding] = asyncio.create_task(self._load(model, observer, embedding))
        return await asyncio.shield(self._loads[model, embedding])

    async def _load(self, model: str, observer: Observer, embedding: bool) -> Runtime:
        from wf_resources.providers.local.runtime import Runtime, library

        library()  # If it is missing, say so before the download.
        loop = asyncio.get_running_loop()
        is_announced = False

        def show(news: str) -> None:
            nonlocal is_announced
            if not is_announced:
                observer.waiting(f'the first use of the model "{model}"', 0)
                is_announced = True
            print(news, file=sys.stderr)

        def report(news: str) -> None:
            # On the loop, since a daemon thread that is printing can crash the process's exit.
            if not loop.is_closed():
                loop.call_soon_threadsafe(show, news)

        def prepare() -> Path:
            file = gguf_path(model, self.project, report)
            # llama.cpp holds up all of Python while it loads, so the wait for the disk is done here.
            with file.open("rb") as weights:
                while weights.read(_READ_SIZE):
                    pass
            return file

        return Runtime(model, await asyncio.to_thread(prepare), self.settings, embedding=embedding)
