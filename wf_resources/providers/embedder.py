"""A provider and the model that it embeds with."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from wf_resources.errors import ItemError
from wf_resources.providers.base import Observer, Provider
from wf_resources.values import digest

if TYPE_CHECKING:
    from numpy.typing import NDArray

_EMBEDDED_CHARACTERS = 16_000
"""Hosted models take about 8,000 tokens."""
_SURELY_SHORT = 200
"""Every model takes so many characters, so a text that is refused at this length has another fault."""


@dataclass(frozen=True)
class Embedder:
    provider: Provider[Any]
    model: str | None

    def identity(self) -> str:
        """Kept vectors are found by it, so it must never change. It may read the disk."""
        return digest(self.provider.identity(self.model))

    async def vectors(self, texts: list[str], observer: Observer, user: str) -> NDArray[Any]:
        """Each of length 1. `user` names whose texts they are, for a warning."""
        import numpy as np

        vectors = np.array(await self._fitted([text[:_EMBEDDED_CHARACTERS] for text in texts], observer, user), "<f4")
        return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12), "<f4")

    async def _fitted(self, texts: list[str], observer: Observer, user: str) -> list[list[float]]:
        """Only the server knows how much its model takes, and it does not say which text was too long."""
        try:
            return await self.provider.embed(texts, self.model, observer)
        except ItemError:
            if (longest := max(map(len, texts))) <= _SURELY_SHORT:
                raise
        if half := len(texts) // 2:
            return await self._fitted(texts[:half], observer, user) + await self._fitted(texts[half:], observer, user)
        vectors = await self._fitted([texts[0][: longest // 2]], observer, user)
        observer.warn(f"A text is too long for the embedding model of {user}, so only its start counts.")
        return vectors
