"""Anthropic's Messages."""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import ClassVar

from wf_resources.providers.base import Request
from wf_resources.providers.hosted.answers import count, mapping, mappings, text_in
from wf_resources.providers.hosted.quirks import JSON_OBJECT, NO_CACHE_MARKS, NO_SYSTEM_ROLE, NO_TEMPERATURE, Quirk
from wf_resources.providers.hosted.schemas import anthropic_schema, tool_schema
from wf_resources.providers.hosted.wires.base import Body, Said, Wire, in_base64, is_image
from wf_resources.providers.messages import File, Message, Text, parts_of
from wf_resources.values import Json

_MAX_TOKENS = 16_384
"""The API demands a limit, and thinking counts toward it."""
_MARK = {"cache_control": {"type": "ephemeral"}}
_SHORTEST_MARKED_TEXT = 200


class MessagesWire(Wire):
    route = "v1/messages"
    headers: ClassVar[Mapping[str, str]] = {"anthropic-version": "2026-10-21"}
    known_quirks = (NO_TEMPERATURE,)

    def spares_tools(self, request: Request) -> bool:
        return False

    def _states_schema(self, request: Request, quirks: Collection[Quirk]) -> bool:
        return super()._states_schema(request, quirks) or anthropic_schema(request.schema or {}) is None

    def _parts(self, request: Request, messages: Sequence[Message], quirks: Collection[Quirk]) -> Body:
        contents = [self._blocks(message, request) for message in messages]
        tools = [
            {"name": tool["name"], "description": tool["description"], "input_schema": tool_schema(tool["parameters"])}
            for tool in request.tools
        ]
        caches = NO_CACHE_MARKS not in quirks
        if caches and request.shared_start and NO_SYSTEM_ROLE not in quirks:
            _mark_shared(tools, contents, *request.shared_start)
        system = None
        turns: list[Json] = []
        for message, blocks in zip(messages, contents, strict=True):
            if message["role"] == "system":
                system = _plain(blocks)
            elif message["role"] == "tool" and turns and turns[-1]["role"] == "user":
                turns[-1]["content"] += blocks  # All results of one turn's calls go into one turn.
            else:
                turns.append(
                    {"role": "assistant" if message["role"] == "assistant" else "user", "content": _plain(blocks)}
                )
        output: Body = {"effort": request.effort} if request.effort else {}
        if request.schema is not None and JSON_OBJECT not in quirks and (schema := anthropic_schema(request.schema)):
            output["format"] = {"type": "json_schema", "schema": schema}
        return {
            "max_tokens": request.max_tokens or _MAX_TOKENS,
            "system": system,
            "messages": turns,
            "tools": tools or None,
            "output_config": output or None,
            # With tools, the next turn begins with all of this one.
            **(_MARK if caches and tools else {}),
        }

    def _blocks(self, message: Message, request: Request) -> list[Json]:
        if message["role"] == "tool":
            result = {"type": "tool_result", "tool_use_id": _id(message["tool_call_id"]), "content": message["content"]}
            return [result | ({"is_error": True} if message.get("is_error") else {})]
        if native := self._native(message):
            return list(native)
        if "tool_calls" not in message:
            return [_block(part, request) for part in parts_of(message)]
        said = [_block(part, request) for part in parts_of(message) if part["type"] != "text" or part["text"].strip()]
        return said + [
            {"type": "tool_use", "id": _id(call["id"]), "name": call["name"], "input": mapping(call["arguments"])}
            for call in message["tool_calls"]
        ]

    def _read(self, answer: Body) -> Said:
        blocks, usage = mappings(answer.get("content")), mapping(answer.get("usage"))
        # What the model says before it uses one of the server's tools is no part of its answer.
        used = [n for n, block in enumerate(blocks, 1) if str(block.get("type")).endswith("_tool_result")]
        text = text_in(blocks[max(used, default=0) :])
        said = Said(str(answer.get("stop_reason") or "").lower(), text, text_in(blocks, "thinking"))
        said.billing = {
            "speed": usage.get("speed"),
            "web_searches": count(mapping(usage.get("server_tool_use")).get("web_search_requests")),
            "cache_write_1h_tokens": count(mapping(usage.get("cache_creation")).get("ephemeral_1h_input_tokens")),
        }
        said.native = blocks if "content" in answer else None
        said.calls = [(b.get("id"), b.get("name"), b.get("input")) for b in blocks if b.get("type") == "tool_use"]
        if said.ending == "refusal":
            details = mapping(answer.get("stop_details"))
            said.refusal = str(details.get("explanation") or details.get("category") or "it gave no reason.")
        said.cached_tokens = count(usage.get("cache_read_input_tokens"))
        said.cache_write_tokens = count(usage.get("cache_creation_input_tokens"))
        # Here alone, the input's count leaves these two out.
        said.input_tokens = count(usage.get("input_tokens")) + said.cached_tokens + said.cache_write_tokens
        said.output_tokens = count(usage.get("output_tokens"))
        return said


def _block(part: Text | File, request: Request) -> Json:
    if part["type"] == "text":
        return dict(part)
    source = {"type": "base64", "media_type": part["media_type"], "data": in_base64(part, request)}
    return {"type": "image" if is_image(part) else "document", "source": source}


def _plain(blocks: list[Json]) -> Json:
    return blocks[0]["text"] if len(blocks) == 1 and blocks[0].keys() == {"type", "text"} else blocks


def _id(call_id: str) -> str:
    """Another vendor's ids may hold more than this one allows."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", call_id)


def _mark_shared(tools: list[Json], contents: list[list[Json]], parts: int, characters: int) -> None:
    places = [(blocks, index) for blocks in contents for index in range(len(blocks))]
    # Where the cut falls depends on the other rows, and signed thinking would not outlast a change in it.
    if characters >= _SHORTEST_MARKED_TEXT and parts < len(places) and not tools:
        blocks, index = places[parts]
        text = blocks[index].get("text", "")
        cut = max(text.rfind("\n", 0, characters), text.rfind(" ", 0, characters)) + 1
        cut = cut if cut > characters // 2 else characters
        if text[:cut].strip() and text[cut:].strip():
            blocks[index : index + 1] = (
                {"type": "text", "text": text[:cut], **_MARK},
                {"type": "text", "text": text[cut:]},
            )
            return
    if 0 < parts <= len(places):
        blocks, index = places[parts - 1]
        blocks[index] = blocks[index] | _MARK
    elif tools:
        tools[-1] |= _MARK
