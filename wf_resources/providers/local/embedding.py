"""Vectors for texts of any length."""

import re

import numpy as np

from wf_resources.errors import ProviderUnusable
from wf_resources.providers.local.runtime import Refusal, Runtime
from wf_resources.providers.local.settings import DEFAULT_EMBEDDING_MODEL

_FILL = 0.9
"""Pieces are cut by length, and their tokens are counted afterwards. With some room, few need a second cut."""


async def embed(runtime: Runtime, text: str, context: int) -> list[float]:
    """A text that the model cannot take whole gets the mean of its pieces' vectors, by weight of their tokens."""
    pieces = await _pieces(runtime, text, context)
    try:
        vectors = [
            (await runtime.call("/v1/embeddings", {"input": [piece]}))["data"][0]["embedding"] for piece in pieces
        ]
    except Refusal as error:
        raise ProviderUnusable(f"{error}. Name a model that embeds, such as {DEFAULT_EMBEDDING_MODEL}.") from error
    mean = np.average(vectors, axis=0, weights=[len(piece) for piece in pieces])
    return [float(number) for number in mean / np.linalg.norm(mean)]


async def _pieces(runtime: Runtime, text: str, context: int) -> list[list[int]]:
    tokens = (await runtime.call("/tokenize", {"content": text, "add_special": True, "parse_special": False}))["tokens"]
    if len(tokens) < context:
        return [tokens]
    width = max(1, int(_FILL * len(text) * context / len(tokens)))
    parts = re.findall(rf".{{1,{width}}}(?!\S)|.{{1,{width}}}", text, re.DOTALL)
    return [piece for part in parts for piece in await _pieces(runtime, part, context)]
