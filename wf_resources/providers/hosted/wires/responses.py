"""OpenAI's Responses."""

from collections.abc import Collection, Iterator, Sequence

from wf_resources.providers.base import Request
from wf_resources.providers.hosted.answers import count, mapping, mappings, text_in
from wf_resources.providers.hosted.quirks import JSON_OBJECT, NO_FORMAT, Quirk
from wf_resources.providers.hosted.schemas import openai_format, tool_schema
from wf_resources.providers.hosted.wires.base import Body, Said, Wire, arguments_text, data_url, is_image, pdf_name
from wf_resources.providers.messages import File, Message, Text
from wf_resources.values import Json


class ResponsesWire(Wire):
    route = "responses"

    def _parts(self, request: Request, messages: Sequence[Message], quirks: Collection[Quirk]) -> Body:
        form: Json = None
        if request.schema is not None and JSON_OBJECT not in quirks:
            form = {"type": "json_schema", **openai_format(request.schema)}
        elif request.schema is not None and NO_FORMAT not in quirks:
            form = {"type": "json_object"}
        has_system = messages[0]["role"] == "system"
        return {
            "instructions": messages[0]["content"] if has_system else None,
            "input": [item for message in messages[has_system:] for item in self._items(message, request)],
            # Strict is the default here, and would make every parameter required.
            "tools": [
                {"type": "function", **tool, "parameters": tool_schema(tool["parameters"]), "strict": False}
                for tool in request.tools
            ]
            or None,
            "text": {"format": form} if form and not self.spares_tools(request) else None,
            "reasoning": {"effort": request.effort} if request.effort else None,
            "max_output_tokens": request.max_tokens,
            # Left alone, OpenAI keeps each conversation for 30 days.
            "store": False,
        }

    def _items(self, message: Message, request: Request) -> Iterator[Json]:
        role, content = message["role"], message["content"]
        if role == "tool":
            yield {"type": "function_call_output", "call_id": message["tool_call_id"], "output": content}
        elif native := self._native(message):
            yield from native
        else:
            if content or "tool_calls" not in message:
                parts = content if isinstance(content, str) else [_part(part, request) for part in content]
                yield {"role": role, "content": parts}
            for call in message.get("tool_calls", ()):
                named = {"call_id": call["id"], "name": call["name"]}
                yield {"type": "function_call", **named, "arguments": arguments_text(call)}

    def _read(self, answer: Body) -> Said:
        items, usage = mappings(answer.get("output")), mapping(answer.get("usage"))
        ending = mapping(answer.get("incomplete_details")).get("reason") or answer.get("status") or ""
        said = Said(str(ending).lower(), native=items or None)
        for item in items:
            match item.get("type"):
                # Commentary tells what the model is about to do, and is no part of its answer.
                case "message" if item.get("phase") != "commentary":
                    said.text += text_in(item.get("content"))
                    said.refusal += text_in(item.get("content"), "refusal")
                case "reasoning":
                    parts = [*mappings(item.get("summary")), *mappings(item.get("content"))]
                    said.thinking += "\n".join(text_in(part.get("text")) for part in parts)
                case "web_search_call":
                    # What the model said before a search is no part of its answer either.
                    said.text = ""
                    is_search = mapping(item.get("action")).get("type", "search") == "search"
                    said.billing["web_searches"] = said.billing.get("web_searches", 0) + is_search
                case "function_call":
                    said.calls.append((item.get("call_id"), item.get("name"), item.get("arguments")))
        details = mapping(usage.get("input_tokens_details"))
        said.input_tokens, said.output_tokens = count(usage.get("input_tokens")), count(usage.get("output_tokens"))
        said.cached_tokens = count(details.get("cached_tokens"))
        said.cache_write_tokens = count(details.get("cache_write_tokens"))
        return said


def _part(part: Text | File, request: Request) -> Json:
    if part["type"] == "text":
        return {"type": "input_text", "text": part["text"]}
    if is_image(part):
        return {"type": "input_image", "image_url": data_url(part, request), "detail": "auto"}
    return {"type": "input_file", "filename": pdf_name(part), "file_data": data_url(part, request)}
