"""Ranks records by meaning. The first search after a write embeds what changed, so no write waits on a model."""

from __future__ import annotations

import asyncio
from typing import TYPE_CHECKING, Any

import sqlalchemy as sa

from wf_resources.errors import StepError
from wf_resources.providers.base import Observer
from wf_resources.providers.embedder import Embedder
from wf_resources.storage.database import Database
from wf_resources.stores.changes import Definition
from wf_resources.stores.rows import StoreRows
from wf_resources.stores.tables import records
from wf_resources.values import Json, pieces, text_or_json

if TYPE_CHECKING:
    from numpy.typing import NDArray

_BATCH = 64
_NUMBER = "<f4"


class MeaningIndex:
    """The vectors of one store in one database. They stay in memory until the store changes."""

    def __init__(self, database: Database, store: Definition, embedder: Embedder) -> None:
        self._database, self._store, self._embedder = database, store, embedder
        self._refreshing = asyncio.Lock()
        self._state: object = None
        self._loaded: tuple[list[int], NDArray[Any]] | None = None

    async def scores(self, query: str, observer: Observer) -> dict[int, float]:
        """The cosine between the query and each record, by the record's id."""
        async with self._refreshing:
            state = await asyncio.to_thread(self._current_state)
            if state != self._state:
                model = await asyncio.to_thread(self._embedder.identity)
                # Each batch is committed, so a search that is stopped loses nothing that it paid for.
                for ids in pieces(await asyncio.to_thread(self._stale_ids, model), _BATCH):
                    if texts := await asyncio.to_thread(self._texts, ids):
                        vectors = await self._embed(list(texts.values()), observer)
                        await asyncio.to_thread(self._keep, list(texts), vectors, model)
                self._loaded, self._state = await asyncio.to_thread(self._load, model), state
        if self._loaded is None:
            return {}
        ids, matrix = self._loaded
        (vector,) = await self._embed([query], observer)
        if len(vector) != matrix.shape[1]:
            raise self._other_model()
        return dict(zip(ids, (matrix @ vector).tolist(), strict=True))

    async def _embed(self, texts: list[str], observer: Observer) -> NDArray[Any]:
        return await self._embedder.vectors(texts, observer, f'store "{self._store.name}"')

    def _current_state(self) -> object:
        with self._database.reading() as connection:
            query = StoreRows(connection, self._store).select(sa.func.count(), sa.func.max(records.c.id))
            return tuple(connection.execute(query).one())

    def _stale_ids(self, model: str) -> list[int]:
        with self._database.reading() as connection:
            query = StoreRows(connection, self._store).select(records.c.id)
            return list(connection.scalars(query.where(records.c.embedded_by.is_distinct_from(model))))

    def _texts(self, ids: list[int]) -> dict[int, str]:
        with self._database.reading() as connection:
            return {row_id: _as_prose(record) for row_id, record in StoreRows(connection, self._store).in_order_of(ids)}

    def _keep(self, ids: list[int], vectors: NDArray[Any], model: str) -> None:
        update = records.update().where(records.c.id == sa.bindparam("row")).values(embedded_by=model)
        with self._database.writing() as connection:
            StoreRows(connection, self._store).lock()
            connection.execute(
                update, [{"row": row, "vector": vector.tobytes()} for row, vector in zip(ids, vectors, strict=True)]
            )

    def _load(self, model: str) -> tuple[list[int], NDArray[Any]] | None:
        import numpy as np

        ids: list[int] = []
        numbers, sizes = bytearray(), set()
        with self._database.reading() as connection:
            query = StoreRows(connection, self._store).select(records.c.id, records.c.vector)
            for row_id, vector in connection.execute(query.where(records.c.embedded_by == model)):
                ids.append(row_id)
                numbers += vector
                sizes.add(len(vector))
        if len(sizes) > 1:
            raise self._other_model()
        return (ids, np.frombuffer(numbers, _NUMBER).reshape(len(ids), -1)) if ids else None

    def _other_model(self) -> StepError:
        return StepError(
            f'The vectors of store "{self._store.name}" differ in length, so another model now answers to the same '
            "name. Give its own name in the store's `embedding`, and all records are embedded again."
        )


def with_meaning(words: dict[int, float], meaning: dict[int, float]) -> dict[int, float]:
    """One score for each record, made as for `examples` and `choose`."""
    if not meaning:
        return words
    import numpy as np

    from wf_resources.likeness import fused

    rows, far = list({**meaning, **words}), min(meaning.values())
    scores = fused(np.array([words.get(row, 0) for row in rows]), np.array([meaning.get(row, far) for row in rows]))
    return dict(zip(rows, scores.tolist(), strict=True))


def _as_prose(record: Json) -> str:
    fields = ((name, value) for name, value in record.items() if value is not None)
    return "\n".join(f"{name}: {text_or_json(each)}" for name, each in fields) or "-"
