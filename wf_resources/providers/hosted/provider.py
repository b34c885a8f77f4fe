"""The providers of types `openai` and `anthropic`."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING

from wf_resources.errors import ProviderUnusable, StepError
from wf_resources.providers.base import Observer, Provider, Reply, Request
from wf_resources.providers.hosted.settings import AnthropicSettings, HostedSettings, OpenAISettings, public_url
from wf_resources.values import Json

if TYPE_CHECKING:
    from wf_resources.providers.hosted.client import Client


class HostedProvider(Provider[HostedSettings]):
    takes_tools = takes_files = True

    def identity(self, model: str | None) -> Json:
        url, model = self.settings.base_url, model or self.settings.model or ""
        # A preview and a fallback work without the variables; a call says which one is missing.
        with suppress(StepError):
            url, model = self.secrets.expand(url).strip(), self.secrets.expand(model)
        return [self.settings.type, public_url(url), model]

    def served_at(self) -> str:
        return str(self.identity(None)[1])

    async def ask(self, request: Request, observer: Observer) -> Reply:
        if request.params.get("stream"):
            raise ProviderUnusable("wf reads whole replies only. Remove stream from the agent's params.")
        return await self.client.complete(request, observer)

    async def close(self) -> None:
        if client := vars(self).pop("client", None):
            await client.close()

    @cached_property
    def client(self) -> Client:
        from wf_resources.providers.hosted.client import Client
        from wf_resources.providers.limits import Clock

        return Client(self, Clock())


class OpenAIProvider(HostedProvider):
    Settings = OpenAISettings

    async def embed(self, texts: Sequence[str], model: str | None, observer: Observer) -> list[list[float]]:
        return await self.client.embed(texts, model, observer)


class AnthropicProvider(HostedProvider):
    Settings = AnthropicSettings
    caches_when_told = True
    many_images = 20, 2000
