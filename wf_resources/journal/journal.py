"""Runs, their steps and their events."""

import contextlib
import secrets
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import fields
from functools import cached_property
from pathlib import Path
from typing import TypeVar

import sqlalchemy as sa

from wf_resources.errors import UsageError
from wf_resources.journal import tables
from wf_resources.journal.attempts import AttemptLog
from wf_resources.journal.batches import BatchLog
from wf_resources.journal.ledger import Ledger, add_ledger
from wf_resources.journal.locks import RunLocks
from wf_resources.journal.outcome_migration import add_outcomes
from wf_resources.journal.outcomes import OutcomeLog
from wf_resources.journal.records import RunLine, RunRecord, StepRecord
from wf_resources.journal.spending import ProjectSpending, Spending
from wf_resources.journal.tables import attempts, events, legs, runs, steps
from wf_resources.storage.corrections import Corrections
from wf_resources.storage.database import Database, insistent
from wf_resources.storage.state import state_folder
from wf_resources.values import Json, decode, encode

R = TypeVar("R", RunRecord, StepRecord)

GATE_MARK = "@"
"""In the key of one item's gate, between the node and the item's place."""


def _add_outcomes_and_ledger(connection: sa.Connection) -> None:
    add_outcomes(connection)
    add_ledger(connection)


_MIGRATIONS = [tables.create_tables, tables.add_calls_and_places, _add_outcomes_and_ledger]
FORMAT = len(_MIGRATIONS)

_SAVE_STEP = sa.text(
    f"INSERT INTO {steps.name} (run_id, key, record) VALUES (:run_id, :key, :record) "
    "ON CONFLICT (run_id, key) DO UPDATE SET record = excluded.record"
)


class Journal:
    """In `.wf/journal.db`, or in the PostgreSQL database at `url`."""

    def __init__(self, project: Path, url: str | None = None) -> None:
        self._database = Database("journal", url or state_folder(project) / "journal.db", _MIGRATIONS)
        self.is_shared = self._database.is_shared
        self.attempts = AttemptLog(self._database)
        self.outcomes = OutcomeLog(self._database)
        self.ledger = Ledger(self._database)
        self.corrections = Corrections(project, url)
        self.batches = BatchLog(project, url)
        self.locks = RunLocks(project, self._database)

    def close(self) -> None:
        self.corrections.close()
        self.batches.close()
        self._database.close()

    def spending(self, run_id: str, scope: str, limits: Mapping[str, float]) -> Spending:
        return Spending(self._database, run_id, scope, limits)

    def project_spending(self, per: str, limits: Mapping[str, float]) -> ProjectSpending:
        return ProjectSpending(self._database, self.batches, per, limits)

    @insistent
    def begin_leg(self, run: RunRecord) -> None:
        with self._database.writing() as connection:
            connection.execute(runs.delete().where(runs.c.id == run.id))
            connection.execute(runs.insert().values(id=run.id, **_run_columns(run)))
            connection.execute(legs.insert().values(dagster_run_id=run.dagster_run_id, run_id=run.id))

    @insistent
    def end_leg(self, run: RunRecord) -> None:
        with self._database.writing() as connection:
            connection.execute(runs.update().where(runs.c.id == run.id).values(_run_columns(run)))
            this_leg = legs.c.dagster_run_id == run.dagster_run_id
            connection.execute(legs.update().where(this_leg).values(ended=time.time()))

    def cancel_waiting(self, run_id: str) -> None:
        with contextlib.suppress(UsageError), self.locks.holding(run_id):
            if (run := self._stored_run(run_id)).status == "waiting":
                run.status = "canceled"
                self.end_leg(run)

    def leg(self, dagster_run_id: str) -> tuple[str, float | None] | None:
        """The run that a Dagster run is a leg of, and when that leg ended."""
        with self._database.reading() as connection:
            row = connection.execute(sa.select(legs).where(legs.c.dagster_run_id == dagster_run_id)).first()
        return (row.run_id, row.ended) if row else None

    def runs_in(self, start: str) -> list[RunRecord]:
        """Those with a leg whose id starts so, the newest first. A Dagster run of assets may hold several."""
        query = sa.select(legs.c.run_id).where(legs.c.dagster_run_id.startswith(start, autoescape=True)).distinct()
        with self._database.reading() as connection:
            ids = connection.scalars(query).all()
        return sorted(map(self.run, ids), key=lambda run: -run.started)

    @cached_property
    def link_token(self) -> str:
        """What Dagster's links open the page with. It is kept here so that they work after a restart."""
        made = f"INSERT INTO {tables.tokens.name} (name, token) VALUES ('link', :token) ON CONFLICT DO NOTHING"
        with self._database.writing() as connection:
            connection.execute(sa.text(made), {"token": secrets.token_urlsafe(24)})
            return str(connection.scalar(sa.select(tables.tokens.c.token).where(tables.tokens.c.name == "link")))

    def run(self, run_id: str) -> RunRecord:
        run = self._stored_run(run_id)
        if run.status == "running" and not self.locks.is_held(run_id):
            # It may have ended well between the two looks.
            run = self._stored_run(run_id)
            if run.status == "running":
                run.status = "interrupted"
                run.duration_s += max(0, self._last_sign_of_life(run_id) - run.leg_started)
        return run

    def find_run(self, name: str, *, previews: bool) -> RunRecord:
        """By its id, the start of that, the id of one of its Dagster runs, or `latest`."""
        if name == "latest":
            query = sa.select(runs.c.id).order_by(runs.c.started.desc()).limit(1)
            query = query if previews else query.where(~runs.c.preview)
        else:
            ids = legs.c.dagster_run_id, legs.c.run_id
            matches = sa.or_(*(each.startswith(name.lower(), autoescape=True) for each in ids))
            query = sa.select(legs.c.run_id).where(matches).distinct().limit(2)
        with self._database.reading() as connection:
            found = connection.scalars(query).all()
        if len(found) > 1:
            raise UsageError(f'More than one run starts with "{name}". Give more of the id; `wf runs` lists them.')
        if not found and name == "latest":
            raise UsageError("This project has no run yet. Start one with `wf run PIPELINE`.")
        if not found:
            raise UsageError(f'There is no run "{name}". `wf runs` lists them.')
        return self.run(found[0])

    def runs(self, pipeline: str | None = None) -> list[RunLine]:
        """A line for each run, newest first."""
        c = runs.c
        query = sa.select(c.id.label("run_id"), c.pipeline, c.status, c.preview, c.started, c.duration_s)
        query = query if pipeline is None else query.where(c.pipeline == pipeline)
        with self._database.reading() as connection:
            lines = [dict(row) for row in connection.execute(query.order_by(c.started.desc())).mappings()]
        for line in lines:
            if line["status"] == "running":
                run = self.run(line["run_id"])
                line.update(status=run.status, duration_s=run.duration_s)
        return lines

    @insistent
    def save(self, run_id: str, records: Sequence[StepRecord] = (), event: Json = None) -> None:
        with self._database.writing() as connection:
            if records:
                rows = [{"run_id": run_id, "key": record.key, "record": _text(vars(record))} for record in records]
                connection.execute(_SAVE_STEP, rows)
            if event:
                connection.execute(events.insert(), {"run_id": run_id, "event": _text(event)})

    @insistent
    def steps(self, run_id: str) -> dict[str, StepRecord]:
        return {record.key: record for record in self._records(run_id, ~steps.c.key.contains(GATE_MARK))}

    def gates(self, run_id: str) -> list[StepRecord]:
        """The records that inner steps keep for each item: those of `approve` steps, and of steps that read a store."""
        return sorted(self._records(run_id, steps.c.key.contains(GATE_MARK)), key=lambda record: record.item or 0)

    @insistent
    def step(self, run_id: str, key: str) -> StepRecord | None:
        return next(iter(self._records(run_id, steps.c.key == key)), None)

    def events(self, run_id: str) -> Iterator[Json]:
        query = sa.select(events.c.event).where(events.c.run_id == run_id).order_by(events.c.id)
        with self._database.reading() as connection:
            yield from map(decode, connection.scalars(query))

    def own_changes(self, run_id: str) -> dict[str, tuple[Json, str]]:
        """For each reading of files that the run has changed since: what it gave, and the digest of what they are."""
        query = f"SELECT reading, as_read, as_left FROM {tables.own_changes.name} WHERE run_id = ?"
        return {name: (decode(read), left) for name, read, left in self._database.query(query, [run_id])}

    @insistent
    def save_own_changes(self, run_id: str, changes: Mapping[str, tuple[Json, str]]) -> None:
        with self._database.transaction() as statements:
            statements.for_each(
                f"INSERT INTO {tables.own_changes.name} (run_id, reading, as_read, as_left) VALUES (?, ?, ?, ?) "
                "ON CONFLICT (run_id, reading) DO UPDATE SET as_read = excluded.as_read, as_left = excluded.as_left",
                [(run_id, name, _text(read), left) for name, (read, left) in changes.items()],
            )

    def drop_run(self, run_id: str) -> list[str]:
        """Forgets a run but not its answers. Returns the ids of its Dagster runs."""
        with self._database.writing() as connection:
            ids = list(connection.scalars(sa.select(legs.c.dagster_run_id).where(legs.c.run_id == run_id)))
            own_steps = sa.select(tables.step_ids.c.id).where(tables.step_ids.c.run_id == run_id)
            connection.execute(tables.outcomes.delete().where(tables.outcomes.c.step.in_(own_steps)))
            for table in (legs, steps, events, tables.budgets, tables.step_ids, tables.own_changes):
                connection.execute(table.delete().where(table.c.run_id == run_id))
            connection.execute(runs.delete().where(runs.c.id == run_id))
        return ids

    def drop_orphans(self, *, keep_answers: bool) -> int:
        """Drops the attempts of dropped runs, but for answers that a kept run used. Returns how many answers went."""
        kept_runs = sa.select(runs.c.id)
        reuses = attempts.alias("reuses")
        sources = reuses.c.source, tables.outcomes.c.source
        in_use = sa.union_all(*(sa.select(source).where(source.is_not(None)) for source in sources))
        orphans = attempts.delete().where(attempts.c.run_id.not_in(kept_runs))
        is_answer = sa.and_(attempts.c.question.is_not(None), attempts.c.failure.is_(None), attempts.c.calls > 0)
        if not keep_answers:
            self.batches.drop_ended(line["run_id"] for line in self.runs())
        with self._database.writing() as connection:
            connection.execute(orphans.where(~is_answer, attempts.c.id.not_in(in_use)))
            return 0 if keep_answers else connection.execute(orphans.where(attempts.c.id.not_in(in_use))).rowcount

    def compact(self) -> None:
        """Gives freed space back to the disk. PostgreSQL sees to that itself."""
        if not self.is_shared:
            with self._database.reading() as connection:
                connection.exec_driver_sql("VACUUM")
                connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")

    def _records(self, run_id: str, which: sa.ColumnElement[bool]) -> list[StepRecord]:
        with self._database.reading() as connection:
            stored = connection.scalars(sa.select(steps.c.record).where(steps.c.run_id == run_id, which))
            return sorted((_load(StepRecord, text) for text in stored), key=lambda record: record.position)

    def _stored_run(self, run_id: str) -> RunRecord:
        for (text,) in self._database.query(f"SELECT record FROM {runs.name} WHERE id = ?", [run_id]):
            return _load(RunRecord, text)
        raise UsageError(f'There is no run "{run_id}". `wf runs` lists them.')

    def _last_sign_of_life(self, run_id: str) -> float:
        query = sa.select(sa.func.max(attempts.c.time + attempts.c.duration_s)).where(attempts.c.run_id == run_id)
        with self._database.reading() as connection:
            return connection.scalar(query) or 0.0


def _run_columns(run: RunRecord) -> dict[str, Json]:
    listed = {name: getattr(run, name) for name in ("pipeline", "status", "preview", "started", "duration_s")}
    return {**listed, "record": _text(vars(run))}


def _text(value: Json) -> str:
    # As JSON, a NUL is an escape, which PostgreSQL's text accepts.
    return encode(value).decode()


def _load(kind: type[R], text: str) -> R:
    stored = decode(text)
    return kind(**{field.name: stored[field.name] for field in fields(kind) if field.name in stored})
