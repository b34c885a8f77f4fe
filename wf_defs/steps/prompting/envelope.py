"""The envelope: how an agent marks its result among all else that it prints."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from wf_defs.steps.prompting.mending import parse_leniently
from wf_defs.steps.prompting.replies import as_meant
from wf_resources.errors import BadReply
from wf_resources.values import Json, encode

if TYPE_CHECKING:
    from wf_defs.spec.shapes import Shape

OPEN, CLOSE = "[workflow_result]", "[/workflow_result]"

_TAG = re.compile(r"\[/?workflow_result\]")
_STRING_OR_CLOSE = re.compile(r'"(?:[^"\\\n]++|\\.)*+"?|\[/workflow_result\]')


def envelope_instruction(shape: Shape | None) -> str:
    """What stands between the tags here is not JSON, so an agent that only echoes its prompt gives a bad reply."""
    instruction = (
        f"End your reply with your result, as one JSON object between these tags: {OPEN}JSON OBJECT{CLOSE}\n"
        "Write each tag exactly once."
    )
    if shape is None:
        return instruction
    return f"{instruction} The object must fit this JSON Schema:\n{encode(shape.asked.schema).decode()}"


def read_envelope(text: str, shape: Shape | None = None) -> Json:
    """The object in the reply's one envelope. The shape is given where a model wrote it. Raises BadReply."""
    first = _TAG.search(text)
    if first is None:
        raise BadReply(f"The reply has no envelope. It must hold one JSON object between {OPEN} and {CLOSE}.")
    if first[0] == CLOSE:
        raise BadReply(f"The envelope's tags are in the wrong order: {OPEN} must come first.")
    end = _end(text, first.end())
    if end < 0:
        raise BadReply(f"The envelope is not closed with {CLOSE}.")
    if _TAG.search(text, end + len(CLOSE)):
        raise BadReply("The reply has more than one envelope. Write each tag exactly once.")
    body = text[first.end() : end].strip()
    if body.startswith("```") and body.endswith("```"):
        body = body[3:-3].removeprefix("json").removeprefix("JSON")
    try:
        result = parse_leniently(body)
    except ValueError as error:
        cause = f"{OPEN} is written twice" if OPEN in body else error
        raise BadReply(f"The envelope does not hold valid JSON: {cause}.") from None
    if not isinstance(result, dict):
        raise BadReply("The envelope must hold a JSON object, in braces.")
    return as_meant(result, shape and shape.asked)


def _end(text: str, start: int) -> int:
    """Finds the closing tag. One inside a JSON string is the result's own text."""
    for found in _STRING_OR_CLOSE.finditer(text, start):
        if found[0] == CLOSE:
            return found.start()
    return text.find(CLOSE, start)
