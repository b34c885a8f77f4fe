"""The provider of type `openai`."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING

from wf_resources.errors import ProviderUnusable, StepError
from wf_resources.providers.base import Observer, Provider, Reply, Request
from wf_resources.providers.openai.settings import OpenAISettings, public_url
from wf_resources.values import Json

if TYPE_CHECKING:
    from wf_resources.providers.openai.client import Client


class OpenAIProvider(Provider[OpenAISettings]):
    Settings = OpenAISettings

    def identity(self, model: str | None) -> Json:
        url, model = self.settings.base_url, model or self.settings.model or ""
        # A preview and a fallback work without the variables; a call says which one is missing.
        with suppress(StepError):
            url, model = self.secrets.expand(url).strip(), self.secrets.expand(model)
        return [self.settings.type, public_url(url), model]

    async def ask(self, request: Request, observer: Observer) -> Reply:
        if request.params.get("stream"):
            raise ProviderUnusable("wf reads whole replies only. Remove stream from the agent's params.")
        reply = await self._client.complete(request, observer)
        if price := self.settings.price:
            reply.cost_usd = price.of(reply.input_tokens, reply.output_tokens)
        return reply

    async def embed(self, texts: Sequence[str], model: str | None, observer: Observer) -> list[list[float]]:
        return await self._client.embed(texts, model, observer)

    async def close(self) -> None:
        if client := vars(self).pop("_client", None):
            await client.close()

    @cached_property
    def _client(self) -> Client:
        from wf_resources.providers.limits import Clock
        from wf_resources.providers.openai.client import Client

        return Client(self.name, self.settings, self.secrets, Clock(), self.make_limits)
