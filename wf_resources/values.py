"""JSON, the one form in which values pass between steps and into storage."""

import hashlib
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain, islice
from typing import Any, TypeAlias

import pydantic_core

Json: TypeAlias = Any
"""None, bool, int, finite float, str, or lists and string-keyed dicts of those."""

_PIECE = 256
_WRAPPER = 32
"""A list or mapping this short may be only a wrapper around a long list."""
_SURROGATE = re.compile("[\ud800-\udfff]")


class LongList(Sequence[Json]):
    """Stands for a list that is not held in memory. Only a runner that `streams` is given one."""

    digest: str
    """Names its content."""

    @cached_property
    def held(self) -> list[Json]:
        """For work that needs all of it at once."""
        return list(self)

    def at(self, indices: Iterable[int]) -> Iterator[Json]:
        """These elements. The indices must rise."""
        rest, position = iter(self), 0
        for index in indices:
            yield next(islice(rest, index - position, None))
            position = index + 1

    def __reversed__(self) -> Iterator[Json]:
        return chain.from_iterable(self[max(end - 1000, 0) : end][::-1] for end in range(len(self), 0, -1000))

    def __getitem__(self, position: Any) -> Any:
        wanted = range(len(self))[position]
        if isinstance(wanted, int):
            return next(self.at([wanted]))
        return list(self.at(wanted)) if wanted.step > 0 else list(self.at(wanted[::-1]))[::-1]


def held(value: Json) -> Json:
    return value.held if isinstance(value, LongList) else value


def elements_at(values: Sequence[Json], indices: Iterable[int]) -> Iterator[Json]:
    return values.at(indices) if isinstance(values, LongList) else map(values.__getitem__, indices)


def pieces(values: Iterable[Json], size: int) -> Iterator[list[Json]]:
    rest = iter(values)
    while piece := list(islice(rest, size)):
        yield piece


def encode(value: Json, *, indent: int | None = None) -> bytes:
    """UTF-8 JSON, with keys in their order."""
    try:
        return pydantic_core.to_json(value, indent=indent, inf_nan_mode="null")
    except (pydantic_core.PydanticSerializationError, UnicodeEncodeError):
        return pydantic_core.to_json(map_text(value, well_formed), indent=indent, inf_nan_mode="null")


def text_or_json(value: Json) -> str:
    """A text as it is, and any other value as JSON."""
    return value if isinstance(value, str) else encode(value).decode()


def decode(data: bytes | str) -> Json:
    """Raises ValueError for anything but strict JSON."""
    return pydantic_core.from_json(data, allow_inf_nan=False, cache_strings="keys")


def digest(value: Json) -> str:
    """Names a value. Stored answers are found by it, so it must never change."""
    return hashlib.sha256(encode(value)).hexdigest()[:32]


def encode_in_pieces(value: Json, depth: int = 4, *, by_name: bool = False) -> Iterator[bytes]:
    """The bytes of `encode`, without ever holding those of a long list at once. `by_name`: of a LongList's digest."""
    if by_name and isinstance(value, LongList):
        yield value.digest.encode()
    elif isinstance(value, LongList) or (isinstance(value, list) and len(value) > _PIECE):
        yield b"["
        for number, piece in enumerate(pieces(value, _PIECE)):
            yield b"," * bool(number) + encode(piece)[1:-1]
        yield b"]"
    elif isinstance(value, list) and 0 < len(value) <= _WRAPPER and depth:
        for position, part in enumerate(value):
            yield b"," if position else b"["
            yield from encode_in_pieces(part, depth - 1, by_name=by_name)
        yield b"]"
    elif isinstance(value, dict) and 0 < len(value) <= _WRAPPER and depth:
        for position, (key, part) in enumerate(value.items()):
            yield (b"," if position else b"{") + encode(str(key)) + b":"
            yield from encode_in_pieces(part, depth - 1, by_name=by_name)
        yield b"}"
    else:
        yield encode(value)


def digest_large(value: Json) -> str:
    """The same as `digest`, in less memory and more time. A LongList is not read again."""
    hashed = hashlib.sha256()
    for piece in encode_in_pieces(value, by_name=True):
        hashed.update(piece)
    return hashed.hexdigest()[:32]


def is_within(value: Json, size: int) -> bool:
    """Whether the value's JSON has at most `size` bytes."""
    for piece in encode_in_pieces(value):
        size -= len(piece)
        if size < 0:
            return False
    return True


def well_formed(text: str) -> str:
    """Replaces lone surrogates, which JSON can carry and UTF-8 cannot."""
    if text.isascii() or not _SURROGATE.search(text):
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def map_text(value: Json, change: Callable[[str], str]) -> Json:
    """A copy of the value with every string, keys too, changed."""
    if isinstance(value, str):
        return change(value)
    if isinstance(value, dict):
        return {map_text(key, change): map_text(part, change) for key, part in value.items()}
    if isinstance(value, list | tuple | LongList):
        return [map_text(part, change) for part in value]
    return value


def texts_in(value: Json) -> Iterator[str]:
    """Every string of the value, keys too."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for part in [*value, *value.values()] if isinstance(value, dict) else value:
            yield from texts_in(part)


def estimate_tokens(text: str) -> int:
    """A count that needs no tokenizer: about four bytes of UTF-8 make a token."""
    size = len(text) if text.isascii() else len(text.encode(errors="replace"))
    return (size + 3) // 4


def shortened(value: Json, most: int, *, quoted: bool = False) -> str:
    """The start of a value: text as it is unless `quoted`, and anything else as JSON."""
    text = value if isinstance(value, str) and not quoted else ""
    for piece in () if text or (value == "" and not quoted) else encode_in_pieces(value):
        if len(text := text + piece.decode()) > most:
            break
    return text if len(text) <= most else f"{text[:most]}…"
