"""Vectors for a step's rows. Each text is embedded once, and kept."""

import asyncio
import contextlib
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from wf_defs.spec.steps.learning import Embedding
from wf_defs.steps.base import Services
from wf_resources.errors import StepError
from wf_resources.learning.arrays import Array
from wf_resources.learning.kept import KeptVectors, name_of
from wf_resources.providers import PROVIDERS
from wf_resources.providers.base import Observer, Provider
from wf_resources.providers.embedder import Embedder
from wf_resources.providers.local.settings import DEFAULT_EMBEDDING_MODEL, LocalSettings
from wf_resources.secrets import Secrets
from wf_resources.values import pieces

Watch = Callable[[], contextlib.AbstractContextManager[Observer]]
"""Gives the observer for one part's calls."""

_AT_ONCE = 256


def embedder_for(services: Services, embedding: str | Embedding | None) -> Embedder:
    """A bare name is a provider's, or else that of a model that runs in process and is loaded once for the run."""
    if not isinstance(embedding, Embedding):
        is_provider = embedding in services.config.providers
        embedding = Embedding(provider=embedding) if is_provider else Embedding(model=embedding)
    if embedding.provider:
        return Embedder(services.providers[embedding.provider], embedding.model)
    model = embedding.model or DEFAULT_EMBEDDING_MODEL
    make = partial(local_provider, services.project, services.secrets, model)
    return Embedder(services.keep(("embedder", model), make), None)


def local_provider(project: Path, secrets: Secrets, model: str = DEFAULT_EMBEDDING_MODEL) -> Provider[Any]:
    return PROVIDERS["local"]("embedding", LocalSettings(type="local", model=model), secrets, project)


class RowVectors:
    """Close it after use. That also stops a thread that was given up, when it next reads a vector."""

    def __init__(self, services: Services, embedding: str | Embedding | None, count: int) -> None:
        self.embedder = embedder_for(services, embedding)
        self._kept = KeptVectors(services.project, services.database_url)
        self._names = np.zeros(count, "S32")
        self._is_closed = False

    async def embed(self, texts: Iterable[tuple[int, str]], watch: Watch, user: str) -> None:
        """`texts` gives each row's number and text, and may block."""

        def noted() -> Iterator[str]:
            for row, text in texts:
                self._names[row] = self._name(text)
                yield text

        await self.keep(noted(), watch, user)

    async def keep(self, texts: Iterable[str], watch: Watch, user: str) -> None:
        """Each part is kept as soon as it is made."""
        parts, done = pieces(texts, _AT_ONCE), 0

        def next_lacking() -> dict[str, str] | None:
            if not (part := next(parts, None)):
                return None
            by_name = {self._name(text): _sent(text) for text in part}
            return {name: by_name[name] for name in self._kept.lacking(list(by_name))}

        while (lacking := await asyncio.to_thread(next_lacking)) is not None:
            if lacking:
                with watch() as observer:
                    observer.waiting(f"the rows' vectors ({done:,} made)", 0)
                    vectors = await self.embedder.vectors(list(lacking.values()), observer, user)
                await asyncio.to_thread(self._kept.add, list(lacking), vectors)
            done += _AT_ONCE

    def of(self, texts: Iterable[str]) -> Array:
        """They must have been kept."""
        return self._kept.read(np.array([self._name(text) for text in texts], "S32"))

    @cached_property
    def _model(self) -> str:
        return self.embedder.identity()

    def _name(self, text: str) -> str:
        return name_of(self._model, _sent(text))

    def __call__(self, rows: Array) -> Array:
        if self._is_closed:
            raise StepError("Canceled.")
        return self._kept.read(self._names[rows])

    def close(self) -> None:
        self._is_closed = True
        self._kept.close()


def _sent(text: str) -> str:
    """Some servers refuse an empty text."""
    return text.strip() or "-"
