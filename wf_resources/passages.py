"""Finds a passage in a text although it was typed differently, in time that is in proportion to the text."""

import bisect
import functools
import itertools
import unicodedata
from array import array
from collections.abc import Iterator
from typing import NamedTuple

import regex

_DASH = r"[\p{Pd}\u2212]"
_QUOTATION_MARKS = "\"'`´‘’‚‛“”„‟«»‹›′″ʼ"
_LETTER = r"[[\p{L}\p{M}\p{Nd}]--[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}ー]]"
"""Of the scripts that put a space around each word."""
_INSIDE_A_WORD = regex.compile(
    rf"(?V1)(?<={_LETTER}\xad?)(?=\xad?{_LETTER})|(?=\p{{M}})|(?<=\d)(?=[.,'’\xa0\u202f]\d)|(?<=\d[.,'’\xa0\u202f])(?=\d)"
    r"|(?<=\p{L})(?=['’]t\b)|(?<=(?<!\S)[-−.])(?=\d)|(?<=\d)(?=[⁰¹²³⁴-⁹⁻])(?<=\b10)"
    r"|(?<=\p{L}[-\xad]\r?\n)(?=\p{Ll})|(?<=\p{L})(?=[-\xad]\r?\n\p{Ll})|(?<=\b(?i:non|un)-)"
)
"""Cut here, "unlawful", "can't", "2,500", "-5" and "10⁵" would each say something else."""
_BETWEEN_DIGITS = regex.compile(r"(?<=\d)\s+(?=\d)")
_HYPHEN = regex.compile(rf"(?<=[\p{{L}}\p{{M}}]\s*){_DASH}+(?=(\s*)\p{{L}})")
_MORE_DASHES = regex.compile(rf"(?<={_DASH}){_DASH}")
_FEWEST_TRIES = 20


class _Spellings(dict[str, str]):
    def __missing__(self, letter: str) -> str:
        kind = unicodedata.category(letter)
        if letter.isspace() or kind == "Cf":
            spelling = ""
        elif letter in _QUOTATION_MARKS:
            spelling = "'"
        elif kind == "Pd" or letter == "\u2212":
            spelling = "-"
        else:  # A power or a fraction is not the digits that it is made of.
            spelling = letter if kind == "No" else unicodedata.normalize("NFKD", letter.casefold()).casefold()
        self[letter] = spelling
        return spelling


_spellings = _Spellings()


class _Folded(NamedTuple):
    letters: str
    places: "array[int]"
    """Where each of the letters is in the text."""
    hyphens: dict[int, bool]
    """For each letter that follows a hyphen in a word: whether the hyphen ends a line."""


@functools.lru_cache(8)
def _folded_text(text: str) -> _Folded:
    return _folded(text)


def _folded(text: str) -> _Folded:
    parts = list(map(_spellings.__getitem__, text))
    for found in _BETWEEN_DIGITS.finditer(text):
        parts[found.start()] = " "
    for found in _MORE_DASHES.finditer(text):
        parts[found.start()] = ""
    after_hyphen = {}
    for found in _HYPHEN.finditer(text):
        parts[found.start()] = ""
        after_hyphen[found.end(1)] = "\n" in found[1]
    places = array("L", itertools.chain.from_iterable(map(itertools.repeat, itertools.count(), map(len, parts))))
    hyphens = {bisect.bisect_left(places, place): ends_line for place, ends_line in after_hyphen.items()}
    return _Folded("".join(parts), places, hyphens)


def find_passage(passage: str, text: str) -> tuple[int, int] | None:
    """The start and end of its first exact occurrence, or else of the first that differs only in how it is typed."""
    passage = passage.strip()
    for start in _occurrences(passage, text):
        if _is_whole(text, start, start + len(passage)):
            return start, start + len(passage)
    return next(loose_passages(passage, text), None)


def loose_passages(passage: str, text: str) -> Iterator[tuple[int, int]]:
    wanted, source = _folded(passage), _folded_text(text)
    size = len(wanted.letters)
    for at in _occurrences(wanted.letters, source.letters):
        start, end = source.places[at], source.places[at + size - 1] + 1
        # Within a line a hyphen counts: to re-sign is not to resign.
        hyphens = ((wanted.hyphens.get(n), source.hyphens.get(at + n)) for n in range(1, size))
        if _is_whole(text, start, end) and all(ours == theirs or ours or theirs for ours, theirs in hyphens):
            yield start, end


def _occurrences(part: str, text: str) -> Iterator[int]:
    """Each costs the part's length, so a text that repeats itself endlessly is not searched to its end."""
    at = -1
    for _ in range(_FEWEST_TRIES + 4 * len(text) // len(part) if part else 0):
        if (at := text.find(part, at + 1)) < 0:
            return
        yield at


def _is_whole(text: str, start: int, end: int) -> bool:
    return not (_INSIDE_A_WORD.match(text, start) or _INSIDE_A_WORD.match(text, end))
