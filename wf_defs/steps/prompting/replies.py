"""Finds the answer in what a model wrote. All of it takes time in proportion to the text, whatever that holds."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

from wf_defs.spec.shapes.schemas import repaired
from wf_defs.steps.prompting.mending import parse_leniently
from wf_resources.errors import BadReply
from wf_resources.providers.hosted.schemas import WRAPPER, needs_wrapper
from wf_resources.values import Json

if TYPE_CHECKING:
    from wf_defs.spec.shapes import Shape

_THINKING_MARKS = {
    **{f"<{tag}>": f"</{tag}>" for tag in ("think", "thinking", "thought")},
    "[THINK]": "[/THINK]",
    "◁think▷": "◁/think▷",
    "<|channel|>analysis": "<|channel|>final<|message|>",
}
_THINKING_STARTS = re.compile(rf"\s*+({'|'.join(map(re.escape, _THINKING_MARKS))})")
_THINKING_ENDS = re.compile(r"</think>[ \t\r]*+\n|^</think>", re.MULTILINE)

_FENCED = re.compile(r"```[\w+-]*+[ \t\r]*+\n(.*?)(?:```[ \t\r]*+$|\Z)", re.DOTALL | re.MULTILINE)
_SCALAR = r"(?:-?\d[\d.eE+-]*+|true|false|null)"
# A bracket opens a value only if JSON, or a botched try at it, follows: "[see below" and "{name}" are prose.
_OPENING = re.compile(
    rf"""\{{(?=\s*+(?:["'}}]|\w++\s*+:))|\[(?=\s*+(?:{_SCALAR}\s*+,\s*+)*+(?:[\[\]{{"']|{_SCALAR}\s*+\]))"""
)
_STRING_OR_BRACKET = re.compile(r""""(?:[^"\\]++|\\.)*+"?|(?<=[\[{,:])\s*+'(?:[^'\\\n]++|\\.)*+'|[\[\]{}]""", re.DOTALL)
_DEPTH_CHANGE = {"[": 1, "{": 1, "]": -1, "}": -1}


def without_thinking(text: str) -> str:
    """The text less the thinking that it starts with."""
    start = 0
    while opened := _THINKING_STARTS.match(text, start):
        closing = _THINKING_MARKS[opened[1]]
        end = text.find(closing, opened.end())
        if end < 0:
            raise BadReply("The reply ends in the middle of the model's thinking, with no answer.")
        start = end + len(closing)
    # Some chat templates put the opening tag in the prompt, so that the reply has only the closing one.
    if not start and "</think>" in text and "<think>" not in text and (closed := _THINKING_ENDS.search(text)):
        start = closed.end()
    return text[start:].lstrip() if start else text


def find_text(reply: str) -> str:
    if not (text := without_thinking(reply)).strip():
        raise BadReply("The reply is empty.")
    return text


def find_json(text: str, shape: Shape | None, *, by_model: bool = True) -> Json:
    """The JSON that the reply is, or holds. It is not checked against the shape, which only helps to find it.

    A model's slips are read as they were meant, and it is asked again if it gives two answers. A program's last counts.
    """
    shape = shape and shape.asked

    def read(piece: str) -> Json:
        value = _unwrapped(parse_leniently(piece), shape)
        return as_meant(value, shape) if by_model else value

    with suppress(ValueError):
        return read(text)
    answer = without_thinking(text).removeprefix("\ufeff").strip()
    if not answer:
        raise BadReply("The reply is empty.")
    with suppress(ValueError):
        return read(answer)
    if shape and "enum" in shape.schema and _fits(answer, shape):
        return answer
    fenced, in_prose = _FENCED.findall(answer), list(_bracketed(answer))
    values = {}
    # A list or an object in a fence is among the others too, in its place.
    for piece in (*fenced, *in_prose):
        with suppress(ValueError):
            values[piece] = read(piece)
    if shape and (fitting := [value for value in values.values() if _fits(value, shape)]):
        found, rivals = fitting[-1], [shape.conform(value) for value in fitting]
    else:
        # All but the longest are asides, unless they have its fields.
        pieces = (not shape and [piece for piece in fenced if piece in values]) or in_prose or fenced
        if not pieces:
            raise BadReply("The reply holds no JSON.")
        try:
            found = read(max(pieces, key=len))
        except ValueError as error:
            raise BadReply(f"The reply is not valid JSON: {error}.") from None
        rivals = [] if shape else [value for value in values.values() if _is_alike(value, found)]
    if by_model and any(rival != rivals[0] for rival in rivals):
        raise BadReply("The reply holds several JSON values that differ. Give only the final one.")
    return found


def as_meant(value: Json, shape: Shape | None) -> Json:
    """With numbers and booleans for those that a model put in quotes, where the shape takes no text."""
    return value if not shape or _fits(value, shape) else repaired(value, shape.schema, unquotes=True)


def _is_alike(one: Json, other: Json) -> bool:
    if isinstance(one, list) and isinstance(other, list):
        return bool(one and other) and (_is_alike(one[0], other[0]) or type(one[0]) is type(other[0]) is str)
    return isinstance(one, dict) and isinstance(other, dict) and one.keys() == other.keys()


def _bracketed(text: str) -> Iterator[str]:
    """The outermost values only: a sound part of a cut or broken value must not pass for the answer."""
    end = 0
    while opening := _OPENING.search(text, end):
        depth, end = 0, len(text)
        for mark in _STRING_OR_BRACKET.finditer(text, opening.start()):
            depth += _DEPTH_CHANGE.get(mark[0], 0)
            if not depth:
                end = mark.end()
                break
        yield text[opening.start() : end]


def _unwrapped(value: Json, shape: Shape | None) -> Json:
    """A list or a scalar is asked for inside an object. A model that was not shown ours makes up its own."""
    if not (shape and isinstance(value, dict) and len(value) == 1 and needs_wrapper(shape.schema)):
        return value
    [(name, inner)] = value.items()
    if name == WRAPPER:
        return inner if _fits(inner, shape) or not _fits(value, shape) else value
    return inner if isinstance(inner, list) and not _fits(value, shape) and _fits(inner, shape) else value


def _fits(value: Json, shape: Shape) -> bool:
    try:
        shape.conform(value)
    except BadReply:
        return False
    return True
