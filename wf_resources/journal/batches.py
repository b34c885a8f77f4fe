"""The batches that were sent, and each of their lines until an attempt has taken its result.

A line belongs to no run: it is known by its question, so whoever asks that next finds it.
"""

import time
import uuid
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import sqlalchemy as sa

from wf_resources.storage.database import SideDatabase
from wf_resources.values import Json, decode, encode, pieces

_AT_ONCE = 1000
_SUBMITTING_LOCK = 0x7767
_metadata = sa.MetaData()
_batches = sa.Table(
    "wf_batches",
    _metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("is_open", sa.Boolean, nullable=False),
    sa.Column("record", sa.Text, nullable=False),
)
_lines = sa.Table(
    "wf_batch_lines",
    _metadata,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("batch", sa.Text, primary_key=True),
    sa.Column("result", sa.Text),
    sa.Index("wf_lines_of_batch", "batch"),
)


@dataclass
class Batch:
    run_id: str
    step: str
    provider: str
    address: str
    wire: str
    count: int = 0
    tokens: int = 0
    usd: float = 0
    """Both as estimated, for the budget."""
    quirks: list[str] = field(default_factory=list)
    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    time: float = field(default_factory=time.time)
    state: Literal["intended", "sending", "sent", "ended"] = "intended"
    """While it is `sending`, the vendor may or may not have it."""
    vendor_id: str | None = None
    is_guess: bool = False
    """The vendor's batch was told by its time and size alone, and may prove to be another's."""
    not_ours: list[str] = field(default_factory=list)
    files: list[str] = field(default_factory=list)
    """Those at the vendor that are still to be removed."""
    has_company: bool = False
    """Whether others of its step were open when it was sent."""
    done: int = 0
    ending: Literal["done", "canceled", "crowded", "too_large", "lost"] | None = None
    """The vendor's queue had no room: for a `crowded` one while others were in it, and else perhaps never."""


class BatchLine(NamedTuple):
    batch: str
    result: Json
    """`{status, body}`, or `{unanswered: WHY}`. None while its batch is open."""


class BatchLog(SideDatabase):
    name = "batches"
    migrations = (_metadata.create_all,)

    def has_lines(self) -> bool:
        return self.exists and bool(self.database.query(f"SELECT 1 FROM {_lines.name} LIMIT 1", ()))

    def lines(self, name: str) -> list[BatchLine]:
        rows = self.database.query(f"SELECT batch, result FROM {_lines.name} WHERE name = ?", (name,))
        return [BatchLine(batch, result and decode(result)) for batch, result in rows]

    def batches(self, *, only_open: bool = False) -> list[Batch]:
        """Oldest first."""
        if not self.exists:
            return []
        query = sa.select(_batches.c.record)
        with self.database.reading() as connection:
            texts = connection.scalars(query.where(_batches.c.is_open) if only_open else query)
            return sorted((Batch(**decode(text)) for text in texts), key=lambda batch: batch.time)

    def batch(self, batch_id: str) -> Batch | None:
        rows = self.database.query(f"SELECT record FROM {_batches.name} WHERE id = ?", (batch_id,))
        return Batch(**decode(rows[0][0])) if rows else None

    def untaken(self, run_id: str) -> list[tuple[Batch, int]]:
        """The run's batches that hold lines whose results nobody has had, and how many."""
        own = {batch.id: batch for batch in self.batches() if batch.run_id == run_id}
        if not own:
            return []
        query = sa.select(_lines.c.batch, sa.func.count()).where(_lines.c.batch.in_(own)).group_by(_lines.c.batch)
        with self.database.reading() as connection:
            return [(own[batch_id], count) for batch_id, count in connection.execute(query)]

    def owed(self, since: float) -> dict[str, dict[str, float]]:
        """By batch, the estimate for its lines that no attempt has booked. One that ended counts if it is this new."""
        if not self.exists:
            return {}
        own_lines = f"FROM {_lines.name} WHERE batch = id"
        query = (
            f"SELECT record, CASE WHEN is_open THEN NULL ELSE (SELECT COUNT(*) {own_lines}) END "
            f"FROM {_batches.name} WHERE EXISTS (SELECT 1 {own_lines})"
        )
        owed = {}
        for text, left in self.database.query(query, ()):
            batch = Batch(**decode(text))
            if left is None or batch.time >= since:
                calls = left or batch.count
                share = calls / batch.count
                owed[batch.id] = {"calls": calls, "tokens": batch.tokens * share, "usd": batch.usd * share}
        return owed

    def intend(self, batch: Batch, names: Sequence[str], fits: Callable[[], bool], *, unless_taken: bool) -> bool:
        """False: another run has just put one of these lines in a batch of its own, or taken the budget for it."""
        with self.database.writing() as connection:
            if self.database.is_shared:
                connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_SUBMITTING_LOCK)))
            if not fits():
                return False
            for some in pieces(names, _AT_ONCE) if unless_taken else ():
                if connection.scalar(
                    sa.select(_lines.c.name).where(_lines.c.name.in_(some), _lines.c.result.is_(None))
                ):
                    return False
            connection.execute(_batches.insert().values(id=batch.id, **_columns(batch)))
            connection.execute(_lines.insert(), [{"name": name, "batch": batch.id} for name in names])
        return True

    def save(self, batch: Batch) -> None:
        """An ended one loses the lines that got no result, so that they are sent again. It never opens again."""
        with self.database.writing() as connection:
            own = _batches.update().where(_batches.c.id == batch.id)
            connection.execute(
                (own if batch.state == "ended" else own.where(_batches.c.is_open)).values(_columns(batch))
            )
            if batch.state == "ended":
                connection.execute(_lines.delete().where(_lines.c.batch == batch.id, _lines.c.result.is_(None)))

    def keep_results(self, batch: Batch, results: Mapping[str, Json]) -> int:
        """Returns how many of them are for its lines."""
        mine = _lines.c.batch == batch.id
        change = _lines.update().where(mine, _lines.c.name == sa.bindparam("line")).values(result=sa.bindparam("text"))
        with self.database.writing() as connection:
            known = connection.scalars(sa.select(_lines.c.name).where(mine, _lines.c.name.in_(results))).all()
            if known:
                connection.execute(change, [{"line": name, "text": encode(results[name]).decode()} for name in known])
        return len(known)

    def drop_lines(self, lines: Iterable[tuple[str, str]]) -> None:
        """By name and batch."""
        rows = [{"line": name, "of": batch} for name, batch in lines]
        if rows:
            which = sa.and_(_lines.c.name == sa.bindparam("line"), _lines.c.batch == sa.bindparam("of"))
            with self.database.writing() as connection:
                connection.execute(_lines.delete().where(which), rows)

    def drop_ended(self, kept_runs: Iterable[str]) -> None:
        """With the results that nobody has taken."""
        kept = set(kept_runs)
        for batch in self.batches():
            if batch.state == "ended" and batch.run_id not in kept:
                with self.database.writing() as connection:
                    connection.execute(_lines.delete().where(_lines.c.batch == batch.id))
                    connection.execute(_batches.delete().where(_batches.c.id == batch.id))


def _columns(batch: Batch) -> dict[str, Json]:
    return {"is_open": batch.state != "ended", "record": encode(vars(batch)).decode()}
