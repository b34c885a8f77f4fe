"""One model, loaded into llama.cpp. Calls go through its loopback listener, where they can be cancelled."""

from __future__ import annotations

import os
import secrets
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import aiohttp
import psutil

from wf_resources.errors import ItemError, ProviderUnusable
from wf_resources.providers.local.settings import LocalSettings
from wf_resources.values import Json, encode

if TYPE_CHECKING:
    from wf_resources.providers.local.encoder import Encoder

_CHAT_BATCH = 32
"""Tokens read at one go. llama.cpp can stop only between batches, and larger ones gain little on a CPU."""
_EMBEDDING_CONTEXT = 512
_MOST_THREADS = 8


class Refusal(ItemError):
    """llama.cpp would not serve a request."""

    def __init__(self, model: str, details: Json) -> None:
        super().__init__(f'The local model "{model}" refused the request: {details.get("message")}')
        self.details = details


def library() -> Any:
    # Threads that spin while they wait make a busy machine several times slower. OpenMP reads this as it loads.
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")
    try:
        import xllamacpp  # type: ignore[import-untyped]
    except ImportError as error:
        advice = "Reinstall it: pip install --force-reinstall xllamacpp"
        if "libgomp" in str(error):
            advice = (
                "Install OpenMP: sudo apt-get install libgomp1 (Debian, Ubuntu) or sudo dnf install libgomp (Fedora)"
            )
        raise ProviderUnusable(f"The local model's runtime cannot be loaded: {error}. {advice}") from error
    return xllamacpp


class Runtime:
    """Make it on the event loop that will call it."""

    def __init__(self, model: str, file: Path, settings: LocalSettings, *, embedding: bool) -> None:
        self.model, self._file = model, file
        llama, key = library(), secrets.token_urlsafe()
        params = llama.CommonParams()
        params.model.path = str(file)
        params.hostnames, params.api_keys, params.ui = ["127.0.0.1"], [key], False
        params.verbosity = -1
        params.warmup = params.fit_params = params.prefill_assistant = False
        params.cache_ram_mib = 0  # Its store of earlier prompts would grow to gigabytes.
        params.cpuparams.n_threads = params.cpuparams_batch.n_threads = settings.threads or _cores()
        params.embedding = embedding
        params.n_parallel = 1 if embedding else settings.concurrency
        params.n_ctx = _EMBEDDING_CONTEXT if embedding else settings.context * settings.concurrency
        params.n_batch = params.n_ubatch = _EMBEDDING_CONTEXT if embedding else _CHAT_BATCH
        try:
            self._server = llama.Server(params)
        except RuntimeError as error:
            raise ProviderUnusable(
                f'The model "{model}" cannot be loaded from {file}. If it is no whole GGUF file, delete or replace '
                "it; if memory is short, lower the provider's `context` or `concurrency`."
            ) from error
        self._session = aiohttp.ClientSession(
            self._server.listening_address,
            headers={"Authorization": f"Bearer {key}", "Content-Type": "application/json"},
            connector=aiohttp.TCPConnector(force_close=True),
            timeout=aiohttp.ClientTimeout(),
        )

    async def call(self, path: str, body: Json = None) -> Json:
        method, data = ("GET", None) if body is None else ("POST", encode(body))
        try:
            async with self._session.request(method, path, data=data) as response:
                answer = await response.json(content_type=None)
        except (aiohttp.ClientError, ValueError) as error:
            raise ItemError(f'The local model "{self.model}" gave no answer: {error}') from error
        if not response.ok:
            raise Refusal(self.model, answer["error"])
        return answer

    @cached_property
    def encoder(self) -> Encoder | None:
        """A faster way to the same vectors, for the models that have one. Loading it blocks."""
        from wf_resources.providers.local.encoder import Encoder

        return Encoder.load(self._file)

    async def limits(self) -> Json:
        """`n_ctx` is the number of tokens that one call may fill, and `n_ctx_train` the most that the model takes."""
        return (await self.call("/v1/models"))["data"][0]["meta"]

    async def close(self) -> None:
        # In this order: the server waits for its open connections. Left running, it could crash the process's exit.
        await self._session.close()
        del self._server


def _cores() -> int:
    """Those that are physical and that this process may use."""
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else _MOST_THREADS
    return min(psutil.cpu_count(logical=False) or usable, usable, _MOST_THREADS)
