"""One store's rows, within one connection."""

import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import sqlalchemy as sa

from wf_resources.errors import StepError
from wf_resources.stores.changes import Definition, Selection
from wf_resources.stores.tables import records
from wf_resources.stores.words import indexed_words
from wf_resources.values import Json, decode, encode, pieces

_BATCH = 500
_LOCK_CLASS = 0x7773


class StoreRows:
    def __init__(self, connection: sa.Connection, store: Definition) -> None:
        self.connection = connection
        self.store = store
        self._own = records.c.store == store.name

    def select(self, *columns: Any) -> sa.Select[*tuple[Any, ...]]:
        return sa.select(*columns).where(self._own)

    def lock(self) -> None:
        """Makes this transaction the store's only writer, as it is in SQLite already."""
        if self.connection.dialect.name == "postgresql":
            number = zlib.crc32(self.store.name.encode()) >> 1
            self.connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_LOCK_CLASS, number)))

    def check_key_field(self) -> None:
        kept = self.connection.scalar(self.select(records.c.key_field).limit(1))
        if kept not in (None, self.store.key_field or ""):
            name = self.store.name
            was = f'by "{kept}"' if kept else "as a singleton"
            raise StepError(
                f'Store "{name}" was written {was}, and wf.yaml now says otherwise. To convert it, run '
                f"`wf store {name} --export old.json`, then `wf store {name} --import old.json --replace`."
            )

    def count(self) -> int:
        return self.connection.scalar(self.select(sa.func.count())) or 0

    def find(self, selection: Selection) -> dict[str, Json]:
        everything = self.select(records.c.key, records.c.record)
        queries: Iterable[sa.Select[*tuple[Any, ...]]] = [everything]
        if selection.keys is not None:
            self.check_key_field()
            keys = [self.store.key(key) for key in selection.keys]
            queries = (everything.where(records.c.key.in_(batch)) for batch in pieces(keys, _BATCH))
        found = ((key, decode(text)) for query in queries for key, text in self.connection.execute(query))
        return {key: record for key, record in found if selection.holds(record)}

    def in_order_of(self, ids: Sequence[int]) -> Iterator[tuple[int, Json]]:
        for batch in pieces(ids, 100):
            query = sa.select(records.c.id, records.c.record).where(records.c.id.in_(batch))
            texts = {row.id: row.record for row in self.connection.execute(query)}
            yield from ((each, decode(texts[each])) for each in batch if each in texts)

    def put(self, written: Mapping[str, Json], found: Mapping[str, Json]) -> None:
        """None deletes. A record that is as it was keeps its row, and so its vector."""
        key_field = self.store.key_field or ""
        for keys in pieces(written, _BATCH):
            texts = {key: encode(written[key]).decode() for key in keys}
            changed = [key for key in keys if key not in found or texts[key] != encode(found[key]).decode()]
            if stale := [key for key in changed if key in found]:
                self.connection.execute(records.delete().where(self._own, records.c.key.in_(stale)))
            if rows := [
                {"key": key, "record": texts[key], "words": indexed_words(written[key])}
                for key in changed
                if written[key] is not None
            ]:
                self.connection.execute(records.insert().values(store=self.store.name, key_field=key_field), rows)

    def adopt_key_field(self) -> None:
        key_field = self.store.key_field or ""
        self.connection.execute(
            records.update().where(self._own, records.c.key_field != key_field).values(key_field=key_field)
        )

    def copy_to(self, other: sa.Connection) -> None:
        columns = (column for column in records.c if column is not records.c.id)
        for batch in self.connection.execute(self.select(*columns).order_by(records.c.id)).partitions(_BATCH):
            other.execute(records.insert(), [row._asdict() for row in batch])
