"""What a wire implements, and what is the same in every format."""

import base64
import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import ClassVar, TypeAlias

from wf_resources.providers.base import JSON_REQUEST, Reply, Request, json_instruction
from wf_resources.providers.hosted.answers import amount, mapping
from wf_resources.providers.hosted.quirks import (
    JSON_OBJECT,
    NO_SYSTEM_ROLE,
    NO_TEMPERATURE,
    REFUSALS,
    SCHEMA_IN_PROMPT,
    Quirk,
)
from wf_resources.providers.hosted.schemas import as_object
from wf_resources.providers.hosted.settings import is_vendors_own
from wf_resources.providers.messages import File, Message, ToolCall, estimate_size, text_of, with_text
from wf_resources.values import Json, decode, digest, encode, estimate_tokens, text_or_json

Body: TypeAlias = dict[str, Json]

_CUT = "The reply was cut off at the token limit. Ask for a shorter one, or raise the agent's max_tokens."
_FILTERED = "The provider's content filter withheld the reply."
_BROKE_OFF = "The server broke off in the middle of the reply."
_WHOLE_ENDINGS = {
    *("", "stop", "end_turn", "stop_sequence", "eos", "eos_token", "complete", "completed"),
    *("tool_calls", "tool_call", "tool_use", "function_call"),
}
_FLAWED_ENDINGS = {
    **dict.fromkeys(("length", "max_tokens", "max_output_tokens", "model_length"), _CUT),
    **dict.fromkeys(("content_filter", "safety", "recitation", "refusal"), _FILTERED),
    **dict.fromkeys(("error", "abort", "insufficient_system_resource"), _BROKE_OFF),
    "model_context_window_exceeded": "The reply was cut off at the end of the model's context. Shorten the prompt.",
}
_OF_A_TURN = {"tool_calls", "native"}
_LONGEST_REFUSAL = 400
_FENCE = re.compile(r"\A```(?:json)?|```\Z")


@dataclass(slots=True)
class Said:
    """What a wire finds in an answer."""

    ending: str
    text: str = ""
    thinking: str = ""
    refusal: str = ""
    calls: list[tuple[Json, Json, Json]] = field(default_factory=list)
    """The id, name and arguments of each."""
    native: Json = None
    """The turn as the vendor wants it back. None: the answer holds no turn."""
    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    billing: dict[str, Json] = field(default_factory=dict)


class Wire(ABC):
    route: ClassVar[str]
    """Below the base URL."""
    headers: ClassVar[Mapping[str, str]] = {}
    known_quirks: ClassVar[tuple[Quirk, ...]] = ()
    """Those that every model has."""

    def __init__(self, model: str, address: str = "") -> None:
        self.model, self.is_vendors_own = model, is_vendors_own(address)
        self._origin = digest([self.route, address, model])[:12]

    def encode(self, request: Request, quirks: Collection[Quirk] = ()) -> Body:
        parts = {
            "model": self.model or None,
            **self._parts(request, self._adapted(request, quirks), quirks),
            "temperature": request.temperature,
        }
        body = {name: part for name, part in parts.items() if part is not None}
        for name, given in request.params.items():
            ours = body.get(name)
            if name == "tools" and ours and isinstance(given, list):
                given = [*ours, *given]
            elif name != "response_format" and isinstance(ours, dict) and isinstance(given, dict):
                given = ours | given
            body[name] = given
        if NO_TEMPERATURE in quirks:
            body.pop("temperature", None)
        return body

    def decode(self, answer: Body, request: Request) -> Reply:
        said = self._read(answer)
        reply = Reply(said.text, cached_tokens=said.cached_tokens, cache_write_tokens=said.cache_write_tokens)
        reply.input_tokens = said.input_tokens or estimate_size(request.messages)
        reply.output_tokens = said.output_tokens or estimate_tokens(
            said.thinking + said.text + said.refusal + (encode(said.calls).decode() if said.calls else "")
        )
        billing = {"service_tier": answer.get("service_tier"), **said.billing}
        reply.billing = {name: part for name, part in billing.items() if part and isinstance(part, str | int)}
        reply.cost_usd = _reported_cost(mapping(answer.get("usage")))
        details = {
            "model": answer.get("model"),
            "id": answer.get("id"),
            "finish_reason": said.ending,
            "thinking": said.thinking,
            "usage_estimated": not (said.input_tokens and said.output_tokens),
        }
        reply.invocation = {name: value for name, value in details.items() if value}
        reply.flaw = _unfinished(said) or self._take_answer(said, request, reply)
        if said.ending == "pause_turn" and said.native:
            reply.is_paused, reply.native = True, {"origin": self._origin, "data": said.native}
        return reply

    def untried(self, request: Request, used: Collection[Quirk]) -> list[Quirk]:
        """The further quirks that would change what is sent."""
        body = self.encode(request, used)
        return [quirk for quirk in REFUSALS if self.encode(request, (*used, quirk)) != body]

    def has_foreign_calls(self, request: Request) -> bool:
        """Whether another model began the conversation."""
        return any("tool_calls" in message and self._native(message) is None for message in request.messages)

    def has_plain_turns(self, request: Request) -> bool:
        """Whether one of the model's turns is only a text: an example, or a reply that is being corrected."""
        return any(message["role"] == "assistant" and "tool_calls" not in message for message in request.messages)

    def spares_tools(self, request: Request) -> bool:
        """Whether the shape is only told. vLLM and its like enforce one by a grammar that has no room for a tool call.

        It is enforced only once the model has given an answer of its own accord, which did not fit.
        """
        if request.schema is None or not request.tools or self.is_vendors_own:
            return False
        last = request.messages[-1]
        return not (last["role"] == "user" and JSON_REQUEST in text_of(last) and self.has_plain_turns(request))

    @abstractmethod
    def _parts(self, request: Request, messages: Sequence[Message], quirks: Collection[Quirk]) -> Body:
        """The body but for the model, the temperature and the params. What is None is left out."""

    @abstractmethod
    def _read(self, answer: Body) -> Said:
        """Any part of the answer may be missing, or of another type."""

    def _states_schema(self, request: Request, quirks: Collection[Quirk]) -> bool:
        return SCHEMA_IN_PROMPT in quirks or JSON_OBJECT in quirks or self.spares_tools(request)

    def _native(self, message: Message) -> Json:
        native = message.get("native")
        return native["data"] if native and native["origin"] == self._origin else None

    def _adapted(self, request: Request, quirks: Collection[Quirk]) -> Sequence[Message]:
        messages = request.messages
        if request.schema is not None and self._states_schema(request, quirks):
            # It stays in one place as tools are called: signed thinking holds only while all before it does.
            end = next((n for n, message in enumerate(messages) if message.keys() & _OF_A_TURN), len(messages))
            told = with_text(messages[end - 1], after=json_instruction(as_object(request.schema)))
            messages = [*messages[: end - 1], told, *messages[end:]]
        if NO_SYSTEM_ROLE in quirks and len(messages) > 1 and messages[0]["role"] == "system":
            messages = [with_text(messages[1], before=text_of(messages[0])), *messages[2:]]
        return messages

    def _take_answer(self, said: Said, request: Request, reply: Reply) -> str | None:
        """Puts into a whole reply what it stands for. Returns its flaw."""
        calls = [_tool_call(*call, f"call_{len(request.messages)}_{n}") for n, call in enumerate(said.calls)]
        if calls and request.tools:
            reply.tool_calls = calls
            # A turn that wf had to complete is of no use as it came.
            if all(call["id"] == raw[0] for call, raw in zip(calls, said.calls, strict=True)):
                reply.native = {"origin": self._origin, "data": said.native}
        elif calls:
            # Some servers give a shape by way of a tool of their own, and some users by one in `params`.
            if len(calls) > 1 or not (request.schema is not None or "tools" in request.params):
                return f'The model called the tool "{calls[0]["name"]}", but the step has no `tools`.'
            if not _is_json(said.text):
                reply.text = arguments_text(calls[0])
        elif not said.text.strip():
            # A server takes all for thinking if the model never closes it. Only bare JSON cannot be a mere draft.
            if _is_json(said.thinking):
                reply.text = said.thinking
            elif said.thinking.strip():
                return "The reply is empty: the model only thought. Check the server's reasoning parser."
            else:
                return "The reply is empty." if said.native else "The server's answer holds no message."
        return None


def arguments_text(call: ToolCall) -> str:
    return text_or_json(call["arguments"])


def in_base64(file: File, request: Request) -> str:
    return base64.b64encode(request.files[file["sha256"]]).decode()


def data_url(file: File, request: Request) -> str:
    return f"data:{file['media_type']};base64,{in_base64(file, request)}"


def is_image(file: File) -> bool:
    return file["media_type"].startswith("image/")


def pdf_name(file: File) -> str:
    """Its own name plays no part in reuse, so the model must not see it."""
    return f"{file['sha256'][:8]}.pdf"


def _unfinished(said: Said) -> str | None:
    if said.refusal:
        return f"The model refused: {said.refusal[:_LONGEST_REFUSAL]}"
    if said.ending in _WHOLE_ENDINGS:
        return None
    known = _FLAWED_ENDINGS.get(said.ending.partition(":")[0])
    return known or f'The reply ended with "{said.ending[:80]}", so it may not be whole.'


def _tool_call(call_id: Json, name: Json, arguments: Json, spare_id: str) -> ToolCall:
    if isinstance(arguments, str) and arguments.strip():
        with suppress(ValueError):
            arguments = decode(arguments)
    elif not arguments or isinstance(arguments, str):
        arguments = {}
    return {
        "id": call_id if call_id and isinstance(call_id, str) else spare_id,
        "name": str(name),
        "arguments": arguments,
    }


def _is_json(text: str) -> bool:
    try:
        return isinstance(decode(_FENCE.sub("", text.strip())), dict | list)
    except ValueError:
        return False


def _reported_cost(usage: Body) -> float | None:
    """OpenRouter's. With the user's own key, it is only the fee, and the vendor's bill comes apart."""
    cost = amount(usage.get("cost"))
    if cost is not None and usage.get("is_byok"):
        return cost + (amount(mapping(usage.get("cost_details")).get("upstream_inference_cost")) or 0)
    return cost
