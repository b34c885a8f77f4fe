"""A project's stores, as one run or command sees them."""

import asyncio
import itertools
import threading
import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import sqlalchemy as sa

from wf_resources.errors import StepError
from wf_resources.providers.base import Observer
from wf_resources.providers.embedder import Embedder
from wf_resources.storage.database import Database
from wf_resources.storage.state import FOLDER, state_folder
from wf_resources.stores.changes import Change, Definition, Selection
from wf_resources.stores.meaning import MeaningIndex, with_meaning
from wf_resources.stores.rows import StoreRows
from wf_resources.stores.tables import MIGRATIONS, receipts
from wf_resources.stores.words import word_scores
from wf_resources.values import Json, decode, encode, pieces

_FILE = "stores.db"
_ALL = Selection()


@dataclass(frozen=True)
class Receipt:
    """Names one write. It is committed with the write, so the same one again returns the first's result."""

    run_id: str
    token: str


class Stores:
    """Opens nothing until it is used. All but `search` block, and any thread may call them."""

    def __init__(self, project: Path, definitions: Mapping[str, Definition], url: Callable[[], str | None]) -> None:
        self._project, self._definitions, self._url = project, definitions, url
        self._rehearsed_run: str | None = None
        self._databases: dict[Path | str, Database] = {}
        self._indexes: dict[tuple[Database, str], MeaningIndex] = {}
        self._opening = threading.Lock()

    def rehearse(self, run_id: str) -> None:
        """From now on, writes go to a copy of their store in this run's folder, and reads see them there."""
        self._rehearsed_run = run_id

    def definition(self, name: str) -> Definition:
        if name not in self._definitions:
            raise StepError(f'wf.yaml has no store "{name}". Its stores are: {", ".join(self._definitions) or "none"}.')
        return self._definitions[name]

    def data(self, name: str) -> Json:
        """All records. For a singleton, its one record or None."""
        found = self.read(name)
        # A store that has become a singleton in wf.yaml may still hold many.
        return next(iter(found), None) if self.definition(name).key_field is None and len(found) < 2 else found

    def count(self, name: str) -> int:
        if (database := self._readable(name)) is None:
            return 0
        with database.reading() as connection:
            return StoreRows(connection, self.definition(name)).count()

    def read(self, name: str, selection: Selection = _ALL) -> list[Json]:
        store = self.definition(name)
        if (database := self._readable(name)) is None:
            return []
        with database.reading() as connection:
            return store.in_order(StoreRows(connection, store).find(selection))

    def write(self, name: str, change: Change, receipt: Receipt | None = None) -> list[Json]:
        """All of the change or none of it. Returns the records that were written, or deleted."""
        store = self.definition(name)
        with self._writable(store).writing() as connection:
            rows = StoreRows(connection, store)
            rows.lock()
            if receipt and (earlier := _result(connection, receipt)) is not None:
                return earlier
            if change.op == "replace":
                rows.adopt_key_field()
            rows.check_key_field()
            found = rows.find(change.touches(store))
            written = change.apply(store, found)
            rows.put(written, found)
            kept = {key: record for key, record in written.items() if record is not None}
            result = store.in_order(found if change.op == "delete" else kept)
            if receipt:
                _record(connection, receipt, result)
        return result

    async def search(
        self, name: str, query: str, selection: Selection, limit: int, embedder: Embedder | None, observer: Observer
    ) -> list[Json]:
        """The best records first. With no embedder, only words count."""
        store = self.definition(name)
        database = await asyncio.to_thread(self._readable, name)
        if database is None or not query.strip():
            return []
        meaning: dict[int, float] = {}
        if embedder:
            index = self._indexes.setdefault((database, name), MeaningIndex(database, store, embedder))
            meaning = await index.scores(query, observer)

        def best() -> list[Json]:
            with database.reading() as connection:
                scores = with_meaning(word_scores(connection, name, query), meaning)
                ranked = StoreRows(connection, store).in_order_of(sorted(scores, key=lambda row: (-scores[row], row)))
                return list(itertools.islice((record for _, record in ranked if selection.holds(record)), limit))

        return await asyncio.to_thread(best)

    def forget(self, run_ids: Sequence[str]) -> None:
        """Drops the receipts of runs that can no longer be resumed. They hold copies of what was written."""
        if database := self._real():
            with database.writing() as connection:
                for batch in pieces(run_ids, 500):
                    connection.execute(receipts.delete().where(receipts.c.run_id.in_(batch)))

    def close(self) -> None:
        for database in self._databases.values():
            database.close()

    def _readable(self, name: str) -> Database | None:
        """None if nothing was ever written: reading makes no file."""
        if self._rehearsed_run and (copies := self._existing(self._file("runs", self._rehearsed_run))):
            with copies.reading() as connection:
                if _result(connection, _copied(name)) is not None:
                    return copies
        return self._real()

    def _writable(self, store: Definition) -> Database:
        if self._rehearsed_run is None:
            return self._open(self._url() or state_folder(self._project) / _FILE)
        copies = self._open(state_folder(self._project, "runs", self._rehearsed_run) / _FILE)
        with copies.writing() as copy:
            if _result(copy, _copied(store.name)) is None:
                if real := self._real():
                    with real.reading() as connection:
                        StoreRows(connection, store).copy_to(copy)
                _record(copy, _copied(store.name), [])
        return copies

    def _real(self) -> Database | None:
        return self._open(url) if (url := self._url()) else self._existing(self._file())

    def _file(self, *folders: str) -> Path:
        return self._project.joinpath(FOLDER, *folders, _FILE)

    def _existing(self, file: Path) -> Database | None:
        return self._open(file) if file.exists() else None

    def _open(self, location: Path | str) -> Database:
        with self._opening:
            if location not in self._databases:
                self._databases[location] = Database("store database", location, MIGRATIONS)
            return self._databases[location]


def _copied(name: str) -> Receipt:
    return Receipt("", f"copy of {name}")


def _result(connection: sa.Connection, receipt: Receipt) -> list[Json] | None:
    kept = connection.scalar(sa.select(receipts.c.result).filter_by(run_id=receipt.run_id, token=receipt.token))
    return None if kept is None else list(decode(zlib.decompress(kept)))


def _record(connection: sa.Connection, receipt: Receipt, result: list[Json]) -> None:
    packed = zlib.compress(encode(result), level=1)
    connection.execute(receipts.insert(), {"run_id": receipt.run_id, "token": receipt.token, "result": packed})
