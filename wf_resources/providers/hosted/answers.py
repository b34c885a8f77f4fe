"""Reads a server's answers, of which any part may be missing or of another type."""

import math

from wf_resources.providers.base import Reply, Request
from wf_resources.providers.hosted.faults import Fault, Kind
from wf_resources.providers.messages import text_of
from wf_resources.values import Json, text_or_json

_MOST_CHARACTERS_PER_TOKEN = 7
"""English has four or five."""
_MOST_IN_A_FULL_CONTEXT = 5
_SMALLEST_CONTEXT = 500
"""A count below this is a server's wrong count, or leaves out what it had cached."""
_SMALLEST_USUAL_CONTEXT = 2047


def prompt_was_cut(request: Request, reply: Reply) -> bool:
    """Whether the server counted fewer tokens than any tokenizer makes of the prompt."""
    # A count that stops at a power of two, or one short of it, is itself a sign: that is the size of the context.
    is_full = 1 in (reply.input_tokens.bit_count(), (reply.input_tokens + 1).bit_count())
    is_full &= reply.input_tokens >= _SMALLEST_USUAL_CONTEXT
    longest = reply.input_tokens * (_MOST_IN_A_FULL_CONTEXT if is_full else _MOST_CHARACTERS_PER_TOKEN)
    texts = [text_of(message) for message in request.messages]
    if reply.input_tokens < _SMALLEST_CONTEXT or sum(map(len, texts)) <= longest:
        return False
    # Indentation and ruled lines take next to no tokens.
    words = (word.strip("-=_*.#|") for text in texts for word in text.split())
    return sum(len(word) + 1 for word in words) > longest


def read_vectors(answer: dict[str, Json], wanted: int) -> tuple[list[list[float]], int]:
    """The vectors in the order of the texts, and the tokens that the server counted, if any. Raises Fault."""
    try:
        rows = sorted(answer["data"], key=lambda row: row.get("index") or 0)
        vectors = [[float(number) for number in row["embedding"]] for row in rows]
        if len(vectors) == wanted and all(len(each) == len(vectors[0]) > 0 for each in vectors):
            usage = mapping(answer.get("usage"))
            return vectors, count(usage.get("prompt_tokens") or usage.get("total_tokens"))
    except (KeyError, TypeError, ValueError, AttributeError):
        pass
    raise Fault(Kind.GARBLED, "an answer without a vector for each text")


def mapping(part: Json) -> dict[str, Json]:
    return part if isinstance(part, dict) else {}


def mappings(parts: Json) -> list[dict[str, Json]]:
    return [part for part in parts if isinstance(part, dict)] if isinstance(parts, list) else []


def amount(number: Json) -> float | None:
    return float(number) if type(number) in (int, float) and 0 <= number < math.inf else None


def text_in(content: Json, field: str = "text") -> str:
    """Content is a string, a list of typed parts or, from a few servers, the JSON reply already parsed."""
    if isinstance(content, list):
        parts = [part if isinstance(part, dict) else {"text": part} for part in content]
        said = [part.get(field) for part in parts if part.get("type") in (field, f"output_{field}", None)]
        return "".join(each for each in said if isinstance(each, str))
    if content is None or field != "text":
        return ""
    return text_or_json(content)


def count(tokens: Json) -> int:
    if isinstance(tokens, str) and tokens.isdecimal():
        tokens = float(tokens)
    return int(tokens) if isinstance(tokens, int | float) and 0 < tokens < 2**40 else 0
