"""The `prompt` step, on a chat model."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

from wf_defs.spec.placeholder import Placeholder
from wf_defs.spec.steps import PromptStep
from wf_defs.spec.templates import render, render_text
from wf_defs.steps.base import Attempt, Rejection, Scope, StepContext, StepRunner
from wf_defs.steps.envelope import envelope_instruction, read_envelope
from wf_defs.steps.replies import find_json, without_thinking
from wf_resources.errors import AttemptError, BadReply, ItemError, ProviderUnusable
from wf_resources.providers.base import Provider, Reply, Request, json_instruction
from wf_resources.values import Json, digest, encode, estimate_tokens

_TOKEN_LIMITS = ("max_tokens", "max_completion_tokens")
_USUAL_TEXT_TOKENS = 200
_USUAL_STRING_TOKENS = 12
_LONGEST_ECHO = 8000


class PromptRunner(StepRunner[PromptStep]):
    """Asks a chat model. The task is the list of messages."""

    shares_answers = True
    times_itself = True

    def __init__(self, step: PromptStep, context: StepContext) -> None:
        super().__init__(step, context)
        self._agent = self.services.config.agent(step.agent)
        self._provider = self.services.providers[self._agent.provider]
        self._parse = step.parse or ("json" if context.shape else "text")
        self._schema = context.shape.schema if context.shape and self._parse == "json" else None
        self._faults_told: set[tuple[str, type[Exception]]] = set()

    @property
    def concurrency(self) -> int:
        return int(self._provider.settings.concurrency)

    @property
    def is_deterministic(self) -> bool:
        return bool(self._agent.params.get("temperature", self._agent.temperature) == 0)

    def prepare(self, scope: Scope) -> Json:
        step = self.step
        system = self._agent.system if step.system is None else render_text(step.system, scope)
        messages = [_turn("system", system)] if system else []
        for example in step.examples:
            reply = render(example.reply, scope)
            messages.append(_turn("user", render_text(example.prompt, scope)))
            messages.append(_turn("assistant", reply if isinstance(reply, str) else encode(reply).decode()))
        prompt = render_text(step.prompt, scope)
        if self._parse == "envelope":
            prompt = f"{prompt}\n\n{envelope_instruction(self.context.shape)}"
        return [*messages, _turn("user", prompt)]

    def question(self, task: Json) -> Json:
        return [self._settings_digest, task]

    @cached_property
    def _settings_digest(self) -> str:
        # Only whole answers are reused, so the token limit makes no difference.
        params = sorted((name, value) for name, value in self._agent.params.items() if name not in _TOKEN_LIMITS)
        return digest([self._provider.identity(self._agent.model), self._schema, self._agent.temperature, params])

    async def run(self, task: Json, attempt: Attempt) -> Json:
        messages = [*task, *self._correction(attempt.rejected)] if attempt.rejected else task
        attempt.prompt = _transcript(messages)
        agent = self._agent
        request = Request(
            messages, agent.model, self._schema, agent.temperature, agent.max_tokens, agent.params, self.step.timeout
        )
        reply = await self._ask(request)
        attempt.reply, attempt.invocation, attempt.calls = reply.text, reply.invocation, 1
        attempt.input_tokens, attempt.output_tokens = reply.input_tokens, reply.output_tokens
        attempt.cost_usd = reply.cost_usd
        if reply.flaw:
            raise BadReply(reply.flaw)
        return self.recall(reply.text, None)

    def recall(self, reply: str | None, output: Json) -> Json:
        if self._parse == "json":
            return find_json(reply or "", self.context.shape)
        text = without_thinking(reply or "")
        if not text.strip():
            raise BadReply("The reply is empty.")
        return read_envelope(text) if self._parse == "envelope" else text

    def simulate(self, task: Json, attempt: Attempt) -> Json:
        shape = self.context.shape
        output = shape.example() if shape else Placeholder()
        attempt.prompt, attempt.calls = _transcript(task), 1
        attempt.input_tokens = estimate_tokens(attempt.prompt + (encode(self._schema).decode() if self._schema else ""))
        expected = _USUAL_TEXT_TOKENS
        if shape:
            free_texts = encode(shape.schema).count(b'"string"') - encode(shape.schema).count(b'"enum"')
            expected = estimate_tokens(encode(output).decode()) + _USUAL_STRING_TOKENS * max(free_texts, 0)
        attempt.output_tokens = min(expected, self._agent.max_tokens or expected)
        if price := self._agent.price or self._provider.settings.price:
            attempt.cost_usd = price.of(attempt.input_tokens, attempt.output_tokens)
        elif self._provider.reports_cost:
            attempt.cost_usd = 0.0
        return output

    async def _ask(self, request: Request) -> Reply:
        observer = self.context.observer
        for provider in self._providers():
            try:
                reply = await provider.ask(request, observer)
                break
            except (ProviderUnusable, ItemError) as error:
                fallback = provider.settings.fallback
                if not fallback or isinstance(error, AttemptError):
                    raise
                # Each item's error has its own figures, and they would crowd out all other warnings.
                if (fault := (provider.name, type(error))) not in self._faults_told:
                    self._faults_told.add(fault)
                    observer.warn(f'Provider "{fallback}" took calls that "{provider.name}" could not serve: {error}')
                # The agent's model and params are meant for its own provider.
                request = replace(request, model=None, params={})
        if self._agent.price and provider is self._provider:
            reply.cost_usd = self._agent.price.of(reply.input_tokens, reply.output_tokens)
        return reply

    def _providers(self) -> Iterator[Provider[Any]]:
        provider = self._provider
        yield provider
        while provider.settings.fallback:
            provider = self.services.providers[provider.settings.fallback]
            yield provider

    def _correction(self, rejected: Rejection) -> list[dict[str, str]]:
        if not rejected.reply:
            return []
        advice = f"That reply cannot be used: {rejected.error}\nAnswer again."
        if self._schema:
            # Some servers ignore `response_format`, and then the model has not seen the schema yet.
            advice += f" {json_instruction(self._schema)}"
        return [_turn("assistant", rejected.reply[:_LONGEST_ECHO]), _turn("user", advice)]


def _turn(role: str, content: str) -> dict[str, str]:
    return {"role": role, "content": content}


def _transcript(messages: list[dict[str, str]]) -> str:
    if len(messages) == 1:
        return messages[0]["content"]
    return "\n\n".join(f"[{message['role']}]\n{message['content']}" for message in messages)
