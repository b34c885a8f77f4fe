"""Sees each call through: its turn, its request, and the waits after a fault."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from wf_resources.errors import AttemptTimeout, BadReply, ItemError, ProviderUnusable
from wf_resources.providers.base import Observer, Provider, Reply, Request
from wf_resources.providers.hosted.answers import prompt_was_cut, read_vectors
from wf_resources.providers.hosted.dialect import Dialect
from wf_resources.providers.hosted.endpoint import Endpoint
from wf_resources.providers.hosted.faults import Fault, Kind
from wf_resources.providers.hosted.recovery import OF_THE_PROVIDER, OF_THE_REQUEST, Recovery, Tries
from wf_resources.providers.hosted.settings import HostedSettings
from wf_resources.providers.hosted.wires import WIRES, Body
from wf_resources.providers.limits import Clock
from wf_resources.providers.messages import estimate_size
from wf_resources.values import estimate_tokens

T = TypeVar("T")

_SLOW_SECONDS = 60.0
_UNASKED_PAUSE = 1.0
"""Stands in for a missing Retry-After. With none, new calls would take each turn from those that have backed off."""
_SLACK_TOKENS = 64
_BATCH_TEXTS = 96
_BATCH_TOKENS = 50_000


@dataclass(slots=True)
class _Model:
    name: str
    title: str
    recovery: Recovery
    dialect: Dialect
    most_read: int = 0


@dataclass(slots=True)
class _Call:
    route: str
    model: _Model
    tokens: int
    timeout: float | None
    observer: Observer
    tries: Tries


class Client:
    def __init__(self, provider: Provider[HostedSettings], clock: Clock) -> None:
        self._provider, self._name, self._settings = provider, provider.name, provider.settings
        self._clock = clock
        self._wire = WIRES[self._settings.wire]
        self.endpoint = Endpoint(self._name, self._settings, provider.secrets)
        self._limits = provider.open_limits(clock)
        self._models: dict[tuple[str, str], _Model] = {}
        self._was_reached = False
        self._verdict: str | None = None

    async def complete(self, request: Request, observer: Observer) -> Reply:
        call = self._call(
            self._wire.route,
            request.model,
            estimate_size(request.messages, request.file_tokens),
            request.timeout,
            observer,
        )
        model = call.model

        async def send(body: Body) -> Reply:
            return await self._persist(call, body, lambda answer: model.dialect.wire.decode(answer, request))

        try:
            reply, quirks = await model.dialect.ask(request, send)
        except Fault as fault:
            raise _refusal(model, fault) from None
        self._limits.answered(reply.input_tokens + reply.output_tokens - call.tokens)
        reply.invocation["provider"] = self._name
        if quirks:
            reply.invocation["adapted"] = [quirk.name for quirk in quirks]
        for quirk in quirks:
            if quirk.warning:
                observer.warn(f"{model.title} {quirk.warning}")
        # A server that has taken over twice as many tokens has room for these. Some cut a prompt to half their context.
        may_be_cut = 2 * reply.input_tokens + _SLACK_TOKENS > model.most_read and not model.dialect.wire.is_vendors_own
        model.most_read = max(model.most_read, reply.input_tokens)
        if may_be_cut and prompt_was_cut(request, reply):
            reply.is_hopeless = True
            reply.flaw = (
                f"{model.title} counted only {reply.input_tokens:,} tokens of a longer prompt, so the server has cut "
                "it. Raise its context length (for Ollama, OLLAMA_CONTEXT_LENGTH), or shorten the prompt."
            )
        return reply

    async def embed(self, texts: Sequence[str], model: str | None, observer: Observer) -> list[list[float]]:
        vectors = []
        for batch, tokens in _batches(texts):
            vectors += await self._embed_batch(batch, self._call("embeddings", model, tokens, None, observer))
        return vectors

    async def close(self) -> None:
        self._limits.close()
        await self.endpoint.close()

    async def _embed_batch(self, texts: list[str], call: _Call) -> list[list[float]]:
        body = {"model": call.model.name, "input": texts}
        try:
            vectors, counted = await self._persist(call, body, lambda answer: read_vectors(answer, len(texts)))
        except Fault as fault:
            raise _refusal(call.model, fault) from None
        tokens = counted or call.tokens
        self._limits.answered(tokens - call.tokens)
        cost = self._provider.pricing_for(call.model.name).cost(Reply("", tokens))
        call.observer.used(tokens, cost, self._provider.model_name(call.model.name))
        return vectors

    def _call(self, route: str, model: str | None, tokens: int, timeout: float | None, observer: Observer) -> _Call:
        if self._verdict:
            raise ProviderUnusable(self._verdict)
        key = (route, model or self._settings.model or "")
        if key not in self._models:
            name = self.endpoint.expand(key[1])
            title = f'Provider "{self._name}" ({f"model {name}" if name else "no model is set"})'
            recovery = Recovery(title, self._settings.patience, self._clock, has_fallback=bool(self._settings.fallback))
            self._models[key] = _Model(name, title, recovery, Dialect(self._wire(name, self.endpoint.address)))
        self._models[key].recovery.check()
        return _Call(route, self._models[key], tokens, timeout, observer, Tries())

    async def _persist(self, call: _Call, body: Body, read: Callable[[Body], T]) -> T:
        """Sends the body until it is answered. Raises a Fault only if the server refuses this very request."""
        recovery = call.model.recovery
        while True:
            await recovery.wait(self._limits.enter(call.tokens, call.observer))
            try:
                recovery.check()
                if not call.tries.is_admitted:
                    call.observer.admit()
                    call.tries.is_admitted = True
                with recovery.flight():
                    result = read(await self._post(call, body))
            except Fault as fault:
                is_of_key = fault.kind is Kind.FORBIDDEN and not await recovery.serves_others()
                pause = self._pause_after(replace(fault, kind=Kind.KEY) if is_of_key else fault, call)
                call.observer.resent(fault.summary)
                call.observer.waiting(f'provider "{self._name}" after {fault.summary}', pause)
            else:
                self._was_reached = True
                return result
            finally:
                self._limits.leave()
            await recovery.wait(self._clock.sleep(pause))

    async def _post(self, call: _Call, body: Body) -> Body:
        seconds = call.timeout or self._settings.timeout
        notice = asyncio.get_running_loop().call_later(_SLOW_SECONDS, self._tell_of_silence, call, seconds)
        try:
            async with asyncio.timeout(seconds):
                return await self.endpoint.post(call.route, body)
        except TimeoutError:
            if call.timeout:
                raise AttemptTimeout(
                    f"{call.model.title} timed out after {seconds:g} s. Raise the step's timeout if it needs longer."
                ) from None
            raise Fault(Kind.HUNG, f"no answer in {seconds:g} s") from None
        finally:
            notice.cancel()

    def _tell_of_silence(self, call: _Call, timeout: float) -> None:
        reason = f'provider "{self._name}", which has not answered for {_SLOW_SECONDS:g} s'
        call.observer.waiting(reason, timeout - _SLOW_SECONDS)

    def _pause_after(self, fault: Fault, call: _Call) -> float:
        recovery = call.model.recovery
        self._was_reached |= fault.kind is not Kind.UNREACHABLE
        if fault.kind in OF_THE_REQUEST:
            raise fault
        if fault.kind in OF_THE_PROVIDER or not self._was_reached:
            self._verdict = self._verdict or recovery.describe(fault)
            for model in self._models.values():
                model.recovery.stop(self._verdict)
        recovery.check()
        pause = recovery.pause_after(fault, call.tries)
        if fault.kind is Kind.THROTTLED:
            self._limits.throttled(fault.retry_after or _UNASKED_PAUSE)
        return pause


def _refusal(model: _Model, fault: Fault) -> Exception:
    errors = {Kind.SETTING: ProviderUnusable, Kind.NEEDS_RESPONSES: ProviderUnusable, Kind.NOT_JSON: BadReply}
    error = errors.get(fault.kind, ItemError)
    return error(model.recovery.describe(fault))


def _batches(texts: Sequence[str]) -> Iterator[tuple[list[str], int]]:
    batch: list[str] = []
    tokens = 0
    for text in texts:
        size = estimate_tokens(text)
        if batch and (len(batch) == _BATCH_TEXTS or tokens + size > _BATCH_TOKENS):
            yield batch, tokens
            batch, tokens = [], 0
        batch.append(text or " ")  # OpenAI refuses an empty text.
        tokens += size
    if batch:
        yield batch, tokens
