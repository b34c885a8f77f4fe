"""OpenAI's chat completions, which most other servers speak too."""

from collections.abc import Collection, Sequence

from wf_resources.providers.base import Request
from wf_resources.providers.hosted.answers import count, mapping, mappings, text_in
from wf_resources.providers.hosted.quirks import (
    EMPTY_THINKING,
    JSON_OBJECT,
    NEW_LIMIT_NAME,
    NO_FORMAT,
    NO_REASONING,
    NO_THINKING_BACK,
    OLD_LIMIT_NAME,
    SCHEMA_IN_PROMPT,
    UNSIGNED_CALLS,
    Quirk,
)
from wf_resources.providers.hosted.schemas import openai_format, tool_schema
from wf_resources.providers.hosted.wires.base import Body, Said, Wire, arguments_text, data_url, is_image, pdf_name
from wf_resources.providers.messages import File, Message, Text
from wf_resources.values import Json

_NO_SIGNATURE = {"extra_content": {"google": {"thought_signature": "skip_thought_signature_validator"}}}
_RENAMED = {
    NEW_LIMIT_NAME: ("max_tokens", "max_completion_tokens"),
    OLD_LIMIT_NAME: ("max_completion_tokens", "max_tokens"),
}


class ChatWire(Wire):
    route = "chat/completions"

    def encode(self, request: Request, quirks: Collection[Quirk] = ()) -> Body:
        body = super().encode(request, quirks)
        for quirk in quirks:
            if quirk in _RENAMED and _RENAMED[quirk][0] in body:
                old, new = _RENAMED[quirk]
                body[new] = body.pop(old)
            elif quirk is NO_REASONING and request.tools:
                body["reasoning_effort"] = "none"
            elif quirk in (EMPTY_THINKING, NO_THINKING_BACK):
                body["messages"] = [_with_thinking(each, quirk is EMPTY_THINKING) for each in body["messages"]]
        return body

    def _states_schema(self, request: Request, quirks: Collection[Quirk]) -> bool:
        is_refused = JSON_OBJECT in quirks and "response_format" not in request.params
        return SCHEMA_IN_PROMPT in quirks or is_refused or self.spares_tools(request)

    def _parts(self, request: Request, messages: Sequence[Message], quirks: Collection[Quirk]) -> Body:
        form: Json = None
        if request.schema is not None and JSON_OBJECT not in quirks:
            form = {"type": "json_schema", "json_schema": openai_format(request.schema)}
        elif request.schema is not None and NO_FORMAT not in quirks:
            form = {"type": "json_object"}
        return {
            "messages": [self._message(message, request, quirks) for message in messages],
            "tools": [
                {"type": "function", "function": {**tool, "parameters": tool_schema(tool["parameters"])}}
                for tool in request.tools
            ]
            or None,
            "response_format": None if self.spares_tools(request) else form,
            "reasoning_effort": request.effort,
            "max_tokens": None if "max_completion_tokens" in request.params else request.max_tokens,
        }

    def _message(self, message: Message, request: Request, quirks: Collection[Quirk]) -> Json:
        role, content = message["role"], message["content"]
        if role == "tool":
            return {"role": role, "tool_call_id": message["tool_call_id"], "content": content}
        if "tool_calls" not in message:
            return {
                "role": role,
                "content": content if isinstance(content, str) else [_part(p, request) for p in content],
            }
        if native := self._native(message):
            return native
        calls = [
            {
                "id": call["id"],
                "type": "function",
                "function": {"name": call["name"], "arguments": arguments_text(call)},
            }
            | (_NO_SIGNATURE if UNSIGNED_CALLS in quirks else {})
            for call in message["tool_calls"]
        ]
        return {"role": role, "content": content or None, "tool_calls": calls}

    def _read(self, answer: Body) -> Said:
        choice = next(iter(mappings(answer.get("choices"))), {})
        message, usage = mapping(choice.get("message")), mapping(answer.get("usage"))
        said = Said(str(choice.get("finish_reason") or "").lower(), text_in(message.get("content")))
        said.thinking = text_in(message.get("reasoning_content") or message.get("reasoning"))
        said.refusal = text_in(message.get("refusal")) or text_in(message.get("content"), "refusal")
        for call in mappings(message.get("tool_calls")):
            function = mapping(call.get("function"))
            said.calls.append((call.get("id"), function.get("name"), function.get("arguments")))
        if message:
            # Servers send nulls and empty lists that they refuse to be sent. An empty text they may insist on.
            said.native = {"role": "assistant", "content": None} | {
                name: part for name, part in message.items() if part or part == ""
            }
        read = said.input_tokens = count(usage.get("prompt_tokens") or usage.get("input_tokens"))
        written = count(usage.get("completion_tokens") or usage.get("output_tokens"))
        # Gemini bills for thinking but counts it only in the total.
        said.output_tokens = max(written, count(usage.get("total_tokens")) - read) if read else written
        details = mapping(usage.get("prompt_tokens_details"))
        said.cached_tokens = count(details.get("cached_tokens") or usage.get("prompt_cache_hit_tokens"))  # DeepSeek
        said.cache_write_tokens = count(details.get("cache_write_tokens"))
        return said


def _with_thinking(message: Json, is_wanted: bool) -> Json:
    if message["role"] != "assistant":
        return message
    rest = {name: part for name, part in message.items() if name != "reasoning_content"}
    return {"reasoning_content": "", **message} if is_wanted else rest


def _part(part: Text | File, request: Request) -> Json:
    if part["type"] == "text":
        return part
    if is_image(part):
        return {"type": "image_url", "image_url": {"url": data_url(part, request)}}
    return {"type": "file", "file": {"filename": pdf_name(part), "file_data": data_url(part, request)}}
