"""A chat model as one step uses it: an agent's settings on one provider."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from wf_defs.spec.config import Agent
from wf_resources.errors import WfError
from wf_resources.providers.attachments import Attachments, shrunk
from wf_resources.providers.base import Observer, Provider, Reply, Request, json_instruction
from wf_resources.providers.messages import Message, SharedStart, Tool, files_in, turn
from wf_resources.values import Json, digest

if TYPE_CHECKING:
    from wf_defs.steps.base import Rejection, Services
    from wf_resources.providers.prices import Pricing

_TOKEN_LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
_MOST_PAUSES = 10
_LONGEST_ECHO = 8000


@dataclass(frozen=True, eq=False)
class Model:
    services: Services
    agent: Agent
    schema: Mapping[str, Json] | None
    timeout: float | None
    tools: Sequence[Tool] = ()
    attachments: Attachments | None = None
    """Holds the files that messages name."""
    shared: SharedStart | None = None
    file_tokens: Callable[[Sequence[Message]], int] | None = None
    """Estimates those of the files that messages name. It blocks."""

    @cached_property
    def provider(self) -> Provider[Any]:
        return self.services.providers[self.agent.provider]

    @cached_property
    def name(self) -> str:
        return self.provider.model_name(self.agent.model)

    @cached_property
    def pricing(self) -> Pricing:
        return self.provider.pricing_for(self.agent.model, self.agent.price)

    @property
    def is_deterministic(self) -> bool:
        return bool(self.agent.params.get("temperature", self.agent.temperature) == 0)

    @cached_property
    def fallback(self) -> Model | None:
        """Who takes the calls that this one cannot serve."""
        if not (name := self.provider.settings.fallback):
            return None
        # These are meant for the agent's own provider.
        unset: dict[str, Json] = {"model": None, "params": {}, "price": None, "effort": None}
        return replace(self, agent=self.agent.model_copy(update={"provider": name, **unset}))

    def question(self, messages: Sequence[Message]) -> Json:
        """All that decides this model's answer to the messages. Paid answers are found by its digest."""
        return [self._settings_digest, messages]

    def correction(self, rejected: Rejection) -> list[Message]:
        """The turns that show the model its bad reply, and ask again."""
        if not (rejected.reply and rejected.reply.strip()):
            return []
        advice = f"That reply cannot be used: {rejected.error}\nAnswer again."
        if self.schema:
            # Some servers ignore `response_format`, and then the model has not seen the schema yet.
            advice += f" {json_instruction(self.schema)}"
        return [turn("assistant", rejected.reply[:_LONGEST_ECHO]), turn("user", advice)]

    async def request(self, messages: Sequence[Message]) -> Request:
        agent, shared, files = self.agent, self.shared, {}
        if self.attachments:
            for file in files_in(messages):
                files[file["sha256"]] = await asyncio.to_thread(self.attachments.load, file["sha256"])
            images = [file["sha256"] for file in files_in(messages) if file["media_type"].startswith("image/")]
            if (many := self.provider.many_images) and len(images) > many[0]:
                files |= {name: await asyncio.to_thread(shrunk, files[name], many[1]) for name in set(images)}
        weigh = self.file_tokens if files and self.provider.settings.tpm else None
        return Request(
            *(messages, agent.model, self.schema, agent.temperature, agent.max_tokens, agent.params, self.timeout),
            effort=agent.effort,
            tools=self.tools,
            files=files,
            file_tokens=await asyncio.to_thread(weigh, messages) if weigh else None,
            shared_start=(shared.parts, shared.characters) if shared and shared.is_repeated else None,
        )

    async def ask(self, messages: Sequence[Message], observer: Observer) -> Reply:
        """One paid reply, with its cost. Runners go through their attempt's `Caller`."""
        self.pricing.get_ready()
        return await self.finished(await self._priced(messages, observer), messages, observer)

    async def finished(self, reply: Reply, messages: Sequence[Message], observer: Observer) -> Reply:
        """A server pauses a turn in which its own tools work for long. All the pieces count as one call."""
        for _ in range(_MOST_PAUSES):
            if not (reply.is_paused and (begun := reply.native)):
                break
            try:
                rest = await self._priced([*messages, {**turn("assistant", reply.text), "native": begun}], observer)
            except WfError as error:
                # The pieces so far are paid for, so they must come on record.
                return replace(reply, flaw=str(error))
            rest.add_tokens(reply)
            rest.cost_usd = rest.cost_usd and rest.cost_usd + (reply.cost_usd or 0)
            rest.native = rest.native and {**begun, "data": [*begun["data"], *rest.native["data"]]}
            reply = rest
        return reply

    async def _priced(self, messages: Sequence[Message], observer: Observer) -> Reply:
        reply = await self.provider.ask(await self.request(messages), observer)
        reply.cost_usd = self.pricing.cost(reply, observer)
        return reply

    @cached_property
    def _settings_digest(self) -> str:
        agent = self.agent
        # Only whole answers are reused, so the token limit makes no difference.
        params = sorted((name, value) for name, value in agent.params.items() if name not in _TOKEN_LIMITS)
        settings = [self.provider.identity(agent.model), self.schema, agent.temperature, params]
        # A question without these keeps the digest under which its answer is stored.
        return digest([*settings, agent.effort, self.tools] if agent.effort or self.tools else settings)
