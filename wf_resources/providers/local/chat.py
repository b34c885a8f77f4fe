"""One chat call, in the form that llama.cpp and a small model need."""

import re
from dataclasses import replace

from wf_resources.errors import ItemError, ProviderUnusable
from wf_resources.providers.base import Observer, Reply, Request
from wf_resources.providers.hosted.wires.chat import ChatWire
from wf_resources.providers.local.grammar import for_grammar
from wf_resources.providers.local.runtime import Refusal, Runtime
from wf_resources.providers.local.settings import LocalSettings
from wf_resources.values import Json, encode, map_text

_CONTROL_TOKEN = re.compile(r"<(?=\|\w+\|>)")


async def chat(runtime: Runtime, request: Request, settings: LocalSettings, observer: Observer) -> Reply:
    if not (request.tools and request.schema is not None):
        return await _turn(runtime, request, settings, observer)
    # A grammar for the shape would forbid calls of tools, so it applies only once the model is ready to answer.
    draft = await _turn(runtime, replace(request, schema=None), settings, observer)
    if draft.tool_calls:
        return draft
    reply = await _turn(runtime, replace(request, tools=()), settings, observer)
    reply.add_tokens(draft)
    return reply


async def _turn(runtime: Runtime, request: Request, settings: LocalSettings, observer: Observer) -> Reply:
    body = _body(request, settings)
    try:
        completion = await _complete(runtime, body)
    except Refusal as refusal:
        if not body.pop("response_format", None):
            raise
        # A bad schema has no error code of its own: it was the cause if the call now succeeds.
        completion = await _complete(runtime, body)
        observer.warn(f"The local model's decoding cannot be held to the step's shape, so it was only asked. {refusal}")
    choice, usage = completion["choices"][0], completion["usage"]
    reply = ChatWire(runtime.model).decode(completion, request)
    reply.invocation = {"model": runtime.model, **{key: body[key] for key in body if key not in ("messages", "tools")}}
    # llama.cpp makes up the ids, and equal conversations must have equal digests.
    reply.native, reply.cached_tokens = None, 0
    for number, call in enumerate(reply.tool_calls):
        call["id"] = f"call_{len(request.messages)}_{number}"
    if choice["finish_reason"] == "length":
        is_full = usage["total_tokens"] >= (await runtime.limits())["n_ctx"]
        advice = "the provider's `context`" if is_full else "`max_tokens`"
        reply.flaw = f"The reply was cut off after {reply.output_tokens} tokens. Ask for less, or raise {advice}."
    return reply


async def _complete(runtime: Runtime, body: Json) -> Json:
    try:
        return await runtime.call("/v1/chat/completions", body)
    except Refusal as refusal:
        # llama.cpp gives this no code of its own.
        if "logits" in refusal.details.get("message", ""):
            raise ProviderUnusable(f'The model "{runtime.model}" only embeds texts. Name a chat model.') from refusal
        if refusal.details.get("type") != "exceed_context_size_error":
            raise
        limits = await runtime.limits()
        raise ItemError(
            f"The prompt has {refusal.details['n_prompt_tokens']} tokens, and the local model's context holds "
            f"{limits['n_ctx']}. Cut the text with the `chunks` filter, or raise the provider's `context` in wf.yaml "
            f"(this model takes up to {limits['n_ctx_train']})."
        ) from refusal


def _body(request: Request, settings: LocalSettings) -> dict[str, Json]:
    # A zero-width space keeps text such as <|end_of_text|> from ending its turn.
    plain = ChatWire("").encode(Request(request.messages, tools=request.tools))
    messages = map_text(plain["messages"], lambda text: _CONTROL_TOKEN.sub("<\u200b", text))
    body: dict[str, Json] = {
        **plain,
        "messages": messages,
        "temperature": settings.temperature if request.temperature is None else request.temperature,
        "max_tokens": request.max_tokens or settings.max_tokens,
    }
    if request.schema is not None:
        # The grammar only forbids tokens: the model must also be told. Told first, it reads this once for all rows.
        instruction = f"Reply with JSON that fits this JSON Schema:\n{encode(request.schema).decode()}"
        if messages[0]["role"] == "system":
            messages[0]["content"] += f"\n\n{instruction}"
        else:
            messages.insert(0, {"role": "system", "content": instruction})
        body["response_format"] = {"type": "json_schema", "json_schema": {"schema": for_grammar(request.schema)}}
    return {**body, **request.params, "stream": False}
