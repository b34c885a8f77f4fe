"""A conversation, in no vendor's format. It is all JSON, since the journal keeps it and finds answers by its digest."""

from collections.abc import Iterator, Sequence
from typing import Literal, NotRequired, TypedDict

from wf_resources.values import Json, encode, estimate_tokens

PAGE_TOKENS = 1500
"""Of an image, or of a page of a PDF."""


class Text(TypedDict):
    type: Literal["text"]
    text: str


class File(TypedDict):
    """Names an image or a PDF among the `Attachments`."""

    type: Literal["file"]
    media_type: str
    sha256: str


class Tool(TypedDict):
    name: str
    description: str
    parameters: dict[str, Json]


class ToolCall(TypedDict):
    id: str
    name: str
    arguments: Json
    """An object or, if the model wrote none, the text that it wrote."""


class Native(TypedDict):
    """A turn as its vendor wants it back, with its signed thinking. No other model is sent it."""

    origin: str
    data: Json


class Message(TypedDict):
    role: str
    """system, user, assistant or tool."""
    content: str | list[Text | File]
    """Text alone is always a string."""
    tool_calls: NotRequired[list[ToolCall]]
    native: NotRequired[Native]
    tool_call_id: NotRequired[str]
    is_error: NotRequired[bool]


def turn(role: str, text: str) -> Message:
    return {"role": role, "content": text}


def parts_of(message: Message) -> list[Text | File]:
    content = message["content"]
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def text_of(message: Message) -> str:
    content = message["content"]
    return content if isinstance(content, str) else "\n".join(p["text"] for p in content if p["type"] == "text")


def files_in(messages: Sequence[Message]) -> Iterator[File]:
    for message in messages:
        if not isinstance(content := message["content"], str):
            yield from (part for part in content if part["type"] == "file")


def with_text(message: Message, *, before: str = "", after: str = "") -> Message:
    """The message with a paragraph added at either end."""
    if isinstance(content := message["content"], str):
        return {**message, "content": "\n\n".join(filter(None, (before, content, after)))}
    first, last = (parts_of(turn("", text)) if text else [] for text in (before, after))
    return {**message, "content": [*first, *content, *last]}


def estimate_size(messages: Sequence[Message], file_tokens: int | None = None) -> int:
    """In tokens. Without `file_tokens`, each file counts as one page."""
    if file_tokens is None:
        file_tokens = PAGE_TOKENS * len(list(files_in(messages)))
    return file_tokens + sum(estimate_tokens(text_of(message)) for message in messages)


def transcript(messages: Sequence[Message]) -> str:
    """For people to read."""
    if len(messages) == 1:
        return _shown(messages[0])
    return "\n\n".join(f"[{message['role']}]\n{_shown(message)}" for message in messages)


def _shown(message: Message) -> str:
    if isinstance(content := message["content"], str) and "tool_calls" not in message:
        return content
    lines = [p["text"] if p["type"] == "text" else f"[{p['media_type']} {p['sha256']}]" for p in parts_of(message)]
    lines += [f"{call['name']}({encode(call['arguments']).decode()})" for call in message.get("tool_calls", ())]
    return "\n".join(filter(None, lines))


class SharedStart:
    """How far all the prompts that it was shown are the same. A vendor can cache that much."""

    def __init__(self, *, is_repeated: bool) -> None:
        self.is_repeated = is_repeated
        """Whether there are several requests. Two prompts that differ show it too."""
        self.parts = 0
        """Those that are the same in whole, counted over all messages."""
        self.characters = 0
        """Of the text that follows them."""
        self._first: list[Text | File] | None = None

    def note(self, messages: Sequence[Message]) -> None:
        parts = [part for message in messages for part in parts_of(message)]
        if self._first is None:
            self._first, self.parts = parts, len(parts)
        for index, (ours, theirs) in enumerate(zip(self._first[: self.parts + 1], parts, strict=False)):
            if ours != theirs:
                shared = ours["text"] if ours["type"] == "text" else ""
                shared = shared[: self.characters] if index == self.parts else shared
                text = theirs["text"] if theirs["type"] == "text" else ""
                if not text.startswith(shared):
                    shared = shared[: next(n for n, letter in enumerate(shared) if text[n : n + 1] != letter)]
                self.parts, self.characters, self.is_repeated = index, len(shared), True
                return
