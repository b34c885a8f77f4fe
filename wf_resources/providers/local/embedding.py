"""Vectors for texts of any length."""

import asyncio
import re
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from wf_resources.errors import ProviderUnusable
from wf_resources.providers.local.runtime import Refusal, Runtime
from wf_resources.providers.local.settings import DEFAULT_EMBEDDING_MODEL

_FILL = 0.9
"""Pieces are cut by length, and their tokens are counted afterwards. With some room, few need a second cut."""
_MANY = 48
"""For fewer pieces, the faster encoder does not make up for the time that it takes to load."""
_BETWEEN = -1


async def embed(runtime: Runtime, texts: Sequence[str]) -> list[list[float]]:
    """A text that the model cannot take whole gets the mean of its pieces' vectors, by weight of their tokens."""
    cut = await _pieces(runtime, texts, (await runtime.limits())["n_ctx"])
    vectors = iter(await _vectors(runtime, [piece for pieces in cut for piece in pieces]))
    sums = (np.sum([len(piece) * np.asarray(next(vectors)) for piece in pieces], axis=0) for pieces in cut)
    return [(each / np.linalg.norm(each)).tolist() for each in sums]


async def _vectors(runtime: Runtime, pieces: list[list[int]]) -> list[Sequence[float]]:
    if len(pieces) >= _MANY and (encoder := await asyncio.to_thread(lambda: runtime.encoder)):
        from wf_resources.providers.local.encoder import batches

        found: dict[int, Sequence[float]] = {}
        for batch in batches(pieces):
            found.update(zip(batch, await asyncio.to_thread(encoder.vectors, [pieces[i] for i in batch]), strict=True))
        return [found[index] for index in range(len(pieces))]
    try:
        return [(await runtime.call("/v1/embeddings", {"input": [piece]}))["data"][0]["embedding"] for piece in pieces]
    except Refusal as error:
        raise ProviderUnusable(f"{error}. Name a model that embeds, such as {DEFAULT_EMBEDDING_MODEL}.") from error


async def _pieces(runtime: Runtime, texts: Sequence[str], context: int) -> list[list[list[int]]]:
    cut = []
    for text, tokens in zip(texts, await _tokens(runtime, texts), strict=True):
        if len(tokens) < context:
            cut.append([tokens])
            continue
        width = max(1, int(_FILL * len(text) * context / len(tokens)))
        parts = re.findall(rf".{{1,{width}}}(?!\S)|.{{1,{width}}}", text, re.DOTALL)
        cut.append([piece for pieces in await _pieces(runtime, parts, context) for piece in pieces])
    return cut


async def _tokens(runtime: Runtime, texts: Sequence[str]) -> list[list[int]]:
    """In one call: llama.cpp passes on a number between two texts, but would add its marks to the first alone."""

    async def tokenize(content: object, *, marked: bool) -> list[int]:
        body = {"content": content, "add_special": marked, "parse_special": False}
        return list((await runtime.call("/tokenize", body))["tokens"])

    plain, marked = await tokenize("a", marked=False), await tokenize("a", marked=True)
    at = marked.index(plain[0])
    tokens = await tokenize([_BETWEEN, *(part for text in texts for part in (text, _BETWEEN))], marked=False)
    ends = [index for index, token in enumerate(tokens) if token == _BETWEEN]
    return [[*marked[:at], *tokens[start + 1 : end], *marked[at + len(plain) :]] for start, end in pairwise(ends)]
