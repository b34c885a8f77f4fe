"""Cuts what does not fit one prompt into parts that do."""

import re
from collections.abc import Iterator

from wf_defs.spec.templating.data import as_text, kind_of
from wf_defs.spec.templating.limits import check_size
from wf_resources.errors import TemplateError
from wf_resources.values import Json, estimate_tokens

_BOUNDARIES = [re.compile(each) for each in (r"\n[ \t\r]*\n\s*", r"[.!?][\"')”]*\s+|[。！？]", r"\n", r"\s+")]
"""Best first: paragraphs, sentences, lines, words."""
_SPACE = _BOUNDARIES[-1]


def chunks(value: Json, tokens: int, overlap: int = 0) -> list[Json]:
    """A text gives texts, and a list gives lists of whole elements. Each part repeats the end of the one before."""
    _check_sizes(tokens, overlap)
    if isinstance(value, str):
        return [piece for _, piece in placed_chunks(value, tokens, overlap)]
    if isinstance(value, list):
        return list(_list_parts(value, tokens, overlap))
    raise TemplateError(f"chunks cuts a text or a list, and got {kind_of(value)}.")


def placed_chunks(text: str, tokens: int, overlap: int) -> list[tuple[int, str]]:
    """Each piece, after its place in the text."""
    _check_sizes(tokens, overlap)
    check_size(len(text) * tokens // (tokens - overlap))
    return [(start, piece) for start, piece in _text_parts(text, tokens, overlap) if not piece.isspace()]


def _check_sizes(tokens: int, overlap: int) -> None:
    if type(tokens) is not int or type(overlap) is not int or not 0 <= overlap < tokens:
        raise TemplateError(f"chunks({tokens}, {overlap}) needs whole numbers, and an overlap smaller than the size.")


def _text_parts(text: str, tokens: int, overlap: int) -> Iterator[tuple[int, str]]:
    start = done = 0
    while done < len(text):
        end = start + _fitting(text[start : start + 4 * tokens], tokens)
        if end < len(text):
            end = _last_boundary(text, (max(start, done) + end + 1) // 2, end)
        if end > done:
            yield start, text[start:end]
        repeated = _fitting(text[max(start + 1, end - 4 * overlap) : end][::-1], overlap)
        space = _SPACE.search(text, end - repeated - 1, end)
        start, done = space.end() if space else end - repeated, max(end, done)


def _fitting(text: str, tokens: int) -> int:
    """How many characters of the text fit."""
    length = len(text)
    while length > 1 and (needed := estimate_tokens(text[:length])) > tokens:
        length = max(1, length * tokens // needed)
    return length


def _last_boundary(text: str, earliest: int, latest: int) -> int:
    for boundary in _BOUNDARIES:
        if ends := [found.end() for found in boundary.finditer(text, earliest, latest)]:
            return ends[-1]
    return latest


def _list_parts(elements: list[Json], tokens: int, overlap: int) -> Iterator[list[Json]]:
    # One token more for each element pays for the quotes and commas around it.
    sizes = [estimate_tokens(as_text(element)) + 1 for element in elements]
    check_size(4 * sum(sizes) * tokens // (tokens - overlap))
    start = used = 0
    for end, size in enumerate(sizes):
        if end > start and used + size > tokens:
            yield elements[start:end]
            while start < end and (used > overlap or used + size > tokens):
                used -= sizes[start]
                start += 1
        used += size
    if elements:
        yield elements[start:]
