"""`only: new`: which files each pipeline has read."""

import os
import time
from collections import defaultdict
from collections.abc import Collection
from contextlib import closing, suppress
from pathlib import Path

import sqlalchemy as sa

from wf_defs.steps.base import Services, StepContext
from wf_resources.journal.records import RunRecord
from wf_resources.sources.files.fingerprints import content_of, stamp_of
from wf_resources.storage.database import Database
from wf_resources.storage.state import FOLDER, state_folder
from wf_resources.values import digest, pieces

_FILE = "files_read.db"
_tables = sa.MetaData()
_reads = sa.Table(
    "wf_files_read",
    _tables,
    sa.Column("pipeline", sa.Text, nullable=False, index=True),
    sa.Column("path", sa.Text, nullable=False),
    sa.Column("stamp", sa.Text, nullable=False),
    sa.Column("content", sa.Text, nullable=False),
    sa.Column("run_id", sa.Text, nullable=False, index=True),
    sa.Column("step", sa.Text, nullable=False),
    sa.Column("task", sa.Text, nullable=False),
    sa.Column("confirmed", sa.Boolean, nullable=False),
    sa.Column("time", sa.Double, nullable=False, server_default="0"),
)


def confirm(services: Services, run: RunRecord, failed: Collection[str | None]) -> list[str]:
    """The run was whole and succeeded, so what it read is new no more, but for the `failed` paths. Gives the warnings.

    If one of those is no file of the run's, nobody knows which file it came from, and all stay new.
    """
    is_own, names = _reads.c.run_id == run.id, _names(services.project, failed)
    with _opened(services) as database, database.writing() as connection:
        own = set(connection.scalars(sa.select(_reads.c.path).where(is_own)))
        kept = own & names if names <= own else own
        connection.execute(_reads.update().where(is_own).values(confirmed=kept != own))
        for some in pieces(kept if kept != own else (), 1000):
            connection.execute(_reads.update().where(is_own, _reads.c.path.in_(some)).values(confirmed=False))
        # It has carried out the corrections that were made before its last leg, as while it waited for approval.
        is_met = _reads.c.pipeline == run.pipeline, _reads.c.run_id == "", _reads.c.time < run.leg_started
        for some in pieces(own - kept, 1000):
            connection.execute(_reads.delete().where(*is_met, _reads.c.path.in_(some)))
    if not kept:
        return []
    return [f"{len(kept):,} of {len(own):,} files stay new, since rows failed. The next run takes them again."]


def renew(project: Path, url: str, pipeline: str, run_id: str, paths: Collection[str | None]) -> None:
    """Rows of the run were corrected, so their files are new again. If one is none of the run's files, all are.

    A trial, or a run without `only`, has no files on record, so the rows' word is taken.
    """
    if not (url or (project / FOLDER / _FILE).exists()):
        return
    with _open(project, url) as database, database.writing() as connection:
        own = set(connection.scalars(sa.select(_reads.c.path).where(_reads.c.run_id == run_id)))
        names = _names(project, paths)
        # Only a file's last reading counts, and this one is of no content.
        blank = {**dict.fromkeys(("stamp", "content", "run_id", "step", "task"), ""), "confirmed": True}
        for name in own if own and not names <= own else names - {None}:
            connection.execute(_reads.insert(), {**blank, "pipeline": pipeline, "path": name, "time": time.time()})


def earlier_readers(context: StepContext) -> dict[str, bool]:
    """The other runs that took one of this run's new files and left it new, and whether each left all its files so."""
    file = (_reads.c.pipeline, _reads.c.path, _reads.c.content)
    others = sa.select(_reads.c.run_id, *file).where(_reads.c.run_id != context.run_id, ~_reads.c.confirmed)
    with _opened(context.services) as database, database.reading() as connection:
        own = set(map(tuple, connection.execute(sa.select(*file).where(_reads.c.run_id == context.run_id))))
        runs = sorted({row[0] for row in connection.execute(others) if row[1:] in own})
        done = set(connection.scalars(sa.select(_reads.c.run_id).where(_reads.c.run_id.in_(runs), _reads.c.confirmed)))
        return {run: run not in done for run in runs}


def taken_over(context: StepContext) -> list[str]:
    """Those of the run's files that a later run has done since. It must not put its older rows over that run's."""
    query = sa.select(_reads.c.path, _reads.c.time).where(_reads.c.pipeline == context.pipeline, _reads.c.run_id != "")
    with _opened(context.services) as database, database.reading() as connection:
        own = {row.path: row.time for row in connection.execute(query.where(_reads.c.run_id == context.run_id))}
        others = connection.execute(query.where(_reads.c.run_id != context.run_id, _reads.c.confirmed)) if own else ()
        return sorted({row.path for row in others if row.time > own.get(row.path, row.time)})


class NewFiles:
    """The history for one read. `task` tells it from the reads of the step's other items, if it has any."""

    def __init__(self, context: StepContext, task: str) -> None:
        self._context, self._project = context, context.services.project.resolve()
        self._own = {"run_id": context.run_id, "step": context.key, "task": task}
        self._seen: defaultdict[str, set[str]] = defaultdict(set)
        self._found: dict[Path, dict[str, str]] = {}
        self._read: list[dict[str, str]] = []
        # A run that is resumed after it succeeded must still see its own files.
        others = sa.select(_reads).where(_reads.c.pipeline == context.pipeline, _reads.c.run_id != context.run_id)
        at_work = {run["run_id"] for run in context.journal.runs() if run["status"] in ("running", "waiting")}
        latest: dict[str, float] = {}
        with _opened(context.services) as database, database.reading() as connection:
            for row in connection.execute(others.order_by(_reads.c.time.desc())):
                # Only a file's last reading counts, so one that is put back as it once was is new.
                if (row.confirmed or row.run_id in at_work) and latest.setdefault(row.path, row.time) == row.time:
                    self._seen[row.path] |= {row.stamp, row.content}

    def is_new(self, path: Path) -> bool:
        name = _name(self._project, path)
        seen = self._seen.get(name, ())
        with suppress(OSError):  # The read says what is wrong.
            if (stamp := stamp_of(path)) in seen or (content := content_of(path)) in seen:
                return False
            self._found[path] = {"path": name, "stamp": stamp, "content": content}
        return True

    def add(self, path: Path) -> None:
        if path in self._found:
            self._read.append(self._found[path])

    def save(self) -> None:
        """Replaces what an earlier leg read in this step's place. It counts once the run is confirmed."""
        shared = {**self._own, "pipeline": self._context.pipeline, "confirmed": False, "time": time.time()}
        with _opened(self._context.services) as database, database.writing() as connection:
            connection.execute(_reads.delete().filter_by(**self._own))
            if self._read:
                connection.execute(_reads.insert(), [shared | each for each in self._read])


def _names(project: Path, paths: Collection[str | None]) -> set[str | None]:
    project = project.resolve()
    return {path and _name(project, Path(os.path.realpath(project / path.replace("\0", "")))) for path in paths}


def _name(project: Path, path: Path) -> str:
    # As a digest, since a file's name may hold a secret, or bytes that are no text.
    return digest(os.fsencode(path.relative_to(project) if path.is_relative_to(project) else path).hex())


def _add_times(connection: sa.Connection) -> None:
    if "time" not in {column["name"] for column in sa.inspect(connection).get_columns(_reads.name)}:
        definition = sa.schema.CreateColumn(_reads.c.time).compile(connection)
        connection.exec_driver_sql(f"ALTER TABLE {_reads.name} ADD COLUMN {definition}")


def _opened(services: Services) -> closing[Database]:
    return _open(services.project, services.database_url)


def _open(project: Path, url: str | None) -> closing[Database]:
    location = url or state_folder(project) / _FILE
    return closing(Database("record of files read", location, [_tables.create_all, _add_times]))
