"""Reads a server's answers, of which any part may be missing or of another type."""

from wf_resources.providers.base import Reply, Request
from wf_resources.providers.openai.faults import Fault, Kind
from wf_resources.values import Json, encode, estimate_tokens

_CUT = "The reply was cut off at the token limit. Ask for a shorter one, or raise the agent's max_tokens."
_FILTERED = "The provider's content filter withheld the reply."
_BROKE_OFF = "The server broke off in the middle of the reply."
_FLAWED_ENDINGS = {
    **dict.fromkeys(("length", "max_tokens", "model_length"), _CUT),
    **dict.fromkeys(("content_filter", "safety", "recitation", "refusal"), _FILTERED),
    **dict.fromkeys(("error", "abort", "insufficient_system_resource"), _BROKE_OFF),
}
_LONGEST_REFUSAL = 400
_MOST_CHARACTERS_PER_TOKEN = 7
"""English has four or five."""
_MOST_IN_A_FULL_CONTEXT = 5
_SHORTEST_CUT_PROMPT = 2000


def read_completion(answer: dict[str, Json], request: Request) -> Reply:
    choice = _first(answer.get("choices"))
    message = _mapping(choice.get("message"))
    text = _text(message.get("content"))
    thinking = _text(message.get("reasoning_content") or message.get("reasoning"))
    refusal = _text(message.get("refusal")) or _text(message.get("content"), "refusal")
    ending = str(choice.get("finish_reason") or "").lower()

    flaw = _FLAWED_ENDINGS.get(ending)
    if refusal:
        flaw = f"The model refused: {refusal[:_LONGEST_REFUSAL]}"
    elif not flaw and not text.strip():
        flaw = "The reply is empty." if message else "The server's answer holds no message."

    usage = _mapping(answer.get("usage"))
    read = _count(usage.get("prompt_tokens") or usage.get("input_tokens"))
    written = _count(usage.get("completion_tokens") or usage.get("output_tokens"))
    # Gemini bills for thinking but counts it only in the total.
    written = max(written, _count(usage.get("total_tokens")) - read) if read else written
    details = {
        "model": answer.get("model"),
        "id": answer.get("id"),
        "finish_reason": ending,
        "thinking": thinking,
        "usage_estimated": not (read and written),
    }
    return Reply(
        text,
        read or prompt_tokens(request),
        written or estimate_tokens(thinking + text + refusal),
        flaw=flaw,
        invocation={name: value for name, value in details.items() if value},
    )


def prompt_tokens(request: Request) -> int:
    return sum(estimate_tokens(turn["content"]) for turn in request.messages)


def prompt_was_cut(request: Request, reply: Reply) -> bool:
    """Whether the server counted fewer tokens than any tokenizer makes of the prompt."""
    # A count that stops at a power of two, or one short of it, is itself a sign: that is the size of the context.
    is_full = 1 in (reply.input_tokens.bit_count(), (reply.input_tokens + 1).bit_count())
    per_token = _MOST_IN_A_FULL_CONTEXT if is_full else _MOST_CHARACTERS_PER_TOKEN
    longest = max(reply.input_tokens * per_token, _SHORTEST_CUT_PROMPT)
    if sum(len(turn["content"]) for turn in request.messages) <= longest:
        return False
    # Indentation and ruled lines take next to no tokens.
    words = (word.strip("-=_*.#|") for turn in request.messages for word in turn["content"].split())
    return sum(len(word) + 1 for word in words) > longest


def read_vectors(answer: dict[str, Json], count: int) -> tuple[list[list[float]], int]:
    """The vectors in the order of the texts, and the tokens that the server counted, if any. Raises Fault."""
    try:
        rows = sorted(answer["data"], key=lambda row: row.get("index") or 0)
        vectors = [[float(number) for number in row["embedding"]] for row in rows]
        if len(vectors) == count and all(len(each) == len(vectors[0]) > 0 for each in vectors):
            usage = _mapping(answer.get("usage"))
            return vectors, _count(usage.get("prompt_tokens") or usage.get("total_tokens"))
    except (KeyError, TypeError, ValueError, AttributeError):
        pass
    raise Fault(Kind.GARBLED, "an answer without a vector for each text")


def _mapping(part: Json) -> dict[str, Json]:
    return part if isinstance(part, dict) else {}


def _first(parts: Json) -> dict[str, Json]:
    return _mapping(parts[0]) if isinstance(parts, list) and parts else {}


def _text(content: Json, field: str = "text") -> str:
    """Content is a string, a list of typed parts or, from a few servers, the JSON reply already parsed."""
    if isinstance(content, list):
        parts = [part if isinstance(part, dict) else {"text": part} for part in content]
        said = [part.get(field) for part in parts if part.get("type") in (field, f"output_{field}", None)]
        return "".join(each for each in said if isinstance(each, str))
    if content is None or field != "text":
        return ""
    return content if isinstance(content, str) else encode(content).decode()


def _count(tokens: Json) -> int:
    if isinstance(tokens, str) and tokens.isdecimal():
        tokens = float(tokens)
    return int(tokens) if isinstance(tokens, int | float) and 0 < tokens < 2**40 else 0
