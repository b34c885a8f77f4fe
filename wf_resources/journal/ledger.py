"""What was paid, by day, pipeline and model. It is written with the attempts, and `wf clean` leaves it alone."""

import time
from collections.abc import Iterable, Iterator
from typing import Literal

import sqlalchemy as sa

from wf_resources.journal import tables
from wf_resources.journal.records import AttemptRecord, Usage
from wf_resources.storage.database import Database, Statements
from wf_resources.values import decode

_UNKNOWN = "(unknown)"
_TABLE = tables.ledger.name
_FIGURES = ("calls", "input_tokens", "output_tokens", "unpriced_calls", "cost_usd")
_ADD = (
    f"INSERT INTO {_TABLE} (day, pipeline, model, {', '.join(_FIGURES)}) VALUES (?, ?, ?, ?, ?, ?, ?, ?) "
    "ON CONFLICT (day, pipeline, model) DO UPDATE SET "
    + ", ".join(f"{name} = {_TABLE}.{name} + excluded.{name}" for name in _FIGURES)
)


def day_of(moment: float) -> str:
    return time.strftime("%Y-%m-%d", time.gmtime(moment))


def enter(statements: Statements, made: Iterable[tuple[str, AttemptRecord]]) -> None:
    """Adds what each pipeline's record has paid, on the day when it ended."""
    sums: dict[tuple[str, str, str], Usage] = {}
    for pipeline, record in made:
        if record.source is None and (record.calls or record.input_tokens or record.output_tokens or record.cost_usd):
            key = day_of(record.time + record.duration_s), pipeline, record.model or _UNKNOWN
            sums.setdefault(key, Usage()).add(record.usage)
    # In one order, so that two machines cannot wait for each other's rows.
    statements.for_each(_ADD, [(*key, *(getattr(sums[key], name) or 0 for name in _FIGURES)) for key in sorted(sums)])


class Ledger:
    def __init__(self, database: Database) -> None:
        self._database = database

    def sums(self, by: Literal["day", "pipeline", "model"], since: str = "") -> dict[str, Usage]:
        """`since` is the first day that counts."""
        summed = ", ".join(f"SUM({name})" for name in _FIGURES)
        rows = self._database.query(f"SELECT {by}, {summed} FROM {_TABLE} WHERE day >= ? GROUP BY {by}", [since])
        return {
            name: Usage(
                calls=int(calls),
                input_tokens=int(read),
                output_tokens=int(written),
                cost_usd=cost if cost or calls > unpriced else None,
                unpriced_calls=int(unpriced),
            )
            for name, calls, read, written, unpriced, cost in rows
        }


def add_ledger(connection: sa.Connection) -> None:
    """Journals of formats 1 and 2 have none. It begins with the attempts that they still hold."""
    tables.add_missing_columns(connection)
    enter(Statements(connection), _earlier_payments(connection))


def _earlier_payments(connection: sa.Connection) -> Iterator[tuple[str, AttemptRecord]]:
    attempts, runs = tables.attempts, tables.runs
    query = sa.select(runs.c.pipeline, *(attempts.c[name] for name in AttemptRecord._fields))
    query = query.select_from(attempts.outerjoin(runs, runs.c.id == attempts.c.run_id))
    query = query.where(runs.c.preview.is_not(True), attempts.c.source.is_(None))
    for pipeline, *columns in connection.execute(query.execution_options(yield_per=1000)):
        record = AttemptRecord(*columns)
        detail = decode(record.detail or "{}")
        told = detail.get("invocation") or decode(record.answer or "{}").get("more", {}).get("invocation")
        model = (isinstance(told, dict) and told.get("model")) or detail.get("name") or detail.get("provider")
        yield pipeline or _UNKNOWN, record._replace(model=model and str(model))
