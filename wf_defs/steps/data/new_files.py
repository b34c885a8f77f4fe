"""`only: new`: which files each pipeline has read."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import sqlalchemy as sa

from wf_defs.steps.base import Services, StepContext
from wf_resources.secrets.urls import with_password_escaped
from wf_resources.sources.fingerprints import content_of, stamp_of
from wf_resources.storage.database import Database
from wf_resources.storage.state import state_folder
from wf_resources.values import digest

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
)


def confirm(services: Services, run_id: str) -> list[str]:
    """The run was whole and succeeded, so what it read is new no more. Gives the warnings."""
    is_own, file = _reads.c.run_id == run_id, (_reads.c.pipeline, _reads.c.path, _reads.c.content)
    others = sa.select(_reads.c.run_id, *file).where(~is_own, _reads.c.confirmed)
    with _opened(services) as database, database.writing() as connection:
        connection.execute(_reads.update().where(is_own).values(confirmed=True))
        # Compared here, since a join has no index to go by.
        own = set(map(tuple, connection.execute(sa.select(*file).where(is_own))))
        shared = {tuple(row) for row in connection.execute(others) if row[1:] in own}
    return [
        f"Run {rival[:8]} took {count:,} of this run's files for new too, and succeeded first, so they were done "
        "twice. A table with no `key` has their rows twice."
        for rival, count in Counter(row[0] for row in shared).items()
    ]


def earlier_readers(context: StepContext) -> list[str]:
    """The other runs that took one of this run's new files, and left it new."""
    file = (_reads.c.pipeline, _reads.c.path, _reads.c.content)
    others = sa.select(_reads.c.run_id, *file).where(_reads.c.run_id != context.run_id, ~_reads.c.confirmed)
    with _opened(context.services) as database, database.reading() as connection:
        own = set(map(tuple, connection.execute(sa.select(*file).where(_reads.c.run_id == context.run_id))))
        return sorted({row[0] for row in connection.execute(others) if row[1:] in own})


def read_again(step: str) -> str:
    """The warning of a run that confirms its files, though some of its work was allowed to fail."""
    return (
        f'The files of step "{step}" now count as read, also those whose rows failed. To read all files again, with '
        f"the good answers reused, run once with `--set {step}.read.only=null`."
    )


class NewFiles:
    """The history for one read. `task` tells it from the reads of the step's other items, if it has any."""

    def __init__(self, context: StepContext, task: str) -> None:
        self._context, self._project = context, context.services.project.resolve()
        self._own = {"run_id": context.run_id, "step": context.key, "task": task}
        self._seen: defaultdict[str, set[str]] = defaultdict(set)
        self._found: dict[Path, dict[str, str]] = {}
        self._read: list[dict[str, str]] = []
        # A run that is resumed after it succeeded must still see its own files.
        earlier = sa.select(_reads.c.path, _reads.c.stamp, _reads.c.content).where(
            _reads.c.pipeline == context.pipeline, _reads.c.confirmed, _reads.c.run_id != context.run_id
        )
        with _opened(context.services) as database, database.reading() as connection:
            for path, stamp, content in connection.execute(earlier):
                self._seen[path] |= {stamp, content}

    def is_new(self, path: Path) -> bool:
        # As a digest, since a file's name may hold a secret, or bytes that are no text.
        name = digest(
            os.fsencode(path.relative_to(self._project) if path.is_relative_to(self._project) else path).hex()
        )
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
        shared = {**self._own, "pipeline": self._context.pipeline, "confirmed": False}
        with _opened(self._context.services) as database, database.writing() as connection:
            connection.execute(_reads.delete().filter_by(**self._own))
            if self._read:
                connection.execute(_reads.insert(), [shared | each for each in self._read])


@contextmanager
def _opened(services: Services) -> Iterator[Database]:
    url = with_password_escaped(services.secrets.expand(services.config.storage.database or ""))
    location = url or state_folder(services.project) / "files_read.db"
    with closing(Database("record of files read", location, [_tables.create_all])) as database:
        yield database
