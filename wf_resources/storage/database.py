"""Opens the databases that wf keeps: SQLite files by default, PostgreSQL when machines share them."""

import contextlib
import functools
import os
import shutil
import sqlite3
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, ClassVar, ParamSpec, TypeVar

import sqlalchemy as sa

from wf_resources.errors import StorageError
from wf_resources.secrets.urls import hide_url_passwords, with_password_escaped
from wf_resources.storage.state import FOLDER, state_folder

Migration = Callable[[sa.Connection], None]
P = ParamSpec("P")
T = TypeVar("T")

_LOCK_WAIT_S = 60
_RESTART_S = 20
"""How long a server that was reached before may stay away."""
_MIGRATION_LOCK = 0x7766
_formats = sa.Table(
    "wf_formats",
    sa.MetaData(),
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("version", sa.Integer, nullable=False),
)


class _ConnectionLost(StorageError):
    """In the middle of a transaction, which may be tried again."""


def insistent(work: Callable[P, T]) -> Callable[P, T]:
    """Does a transaction again if the server went away during it."""

    @functools.wraps(work)
    def insisting(*args: P.args, **kwargs: P.kwargs) -> T:
        for _ in range(2):
            with contextlib.suppress(_ConnectionLost):
                return work(*args, **kwargs)
        return work(*args, **kwargs)

    return insisting


def marks(count: int) -> str:
    return ",".join("?" * count)


class Statements:
    """Those of one transaction, with `?` for their values."""

    def __init__(self, connection: sa.Connection | sqlite3.Connection) -> None:
        self._connection = connection
        self._is_sqlite = isinstance(connection, sqlite3.Connection) or connection.dialect.name == "sqlite"

    def query(self, statement: str, values: Sequence[Any]) -> list[Any]:
        if isinstance(self._connection, sqlite3.Connection):
            return list(self._connection.execute(statement, values))
        result = self._connection.exec_driver_sql(self._spelt(statement), tuple(values))
        return list(result) if result.returns_rows else []

    def for_each(self, statement: str, rows: Sequence[Sequence[Any]]) -> None:
        if isinstance(self._connection, sqlite3.Connection):
            self._connection.executemany(statement, rows)
        elif rows:
            self._connection.exec_driver_sql(self._spelt(statement), list(map(tuple, rows)))

    def new_ids(self, table: str, count: int) -> Sequence[int]:
        """For rows that this transaction is about to add."""
        if not self._is_sqlite:
            query = "SELECT nextval(pg_get_serial_sequence(?, 'id')) FROM generate_series(1, ?)"
            return sorted(each for (each,) in self.query(query, (table, count))) if count else ()
        last = self.query("SELECT COALESCE(MAX(seq), 0) FROM sqlite_sequence WHERE name = ?", [table])[0][0]
        return range(last + 1, last + 1 + count)

    def _spelt(self, statement: str) -> str:
        return statement if self._is_sqlite else statement.replace("?", "%s")


class Database:
    """A database at the newest version of its format. SQLAlchemy's errors leave it as StorageError.

    `migrations[n]` takes version n to n + 1, so the first makes the tables.
    """

    def __init__(self, name: str, location: Path | str, migrations: Sequence[Migration]) -> None:
        self.name = name
        self.location = hide_url_passwords(str(location))
        self.is_shared = not isinstance(location, Path)
        self._was_reached = self._is_read_only = False
        self._stack = contextlib.ExitStack()
        self._kept: Any = None
        self._using_kept = threading.Lock()
        with self._translating():
            self._engine = self._open_file(location) if isinstance(location, Path) else _postgresql(location)
        self._migrate(migrations)
        self._is_read_only = isinstance(location, Path) and not _is_writable(location)

    @contextlib.contextmanager
    def reading(self) -> Iterator[sa.Connection]:
        with self._translating(), self._connect() as connection:
            yield connection

    @contextlib.contextmanager
    def writing(self) -> Iterator[sa.Connection]:
        """One transaction. In SQLite it is the only writer from its start, so what it reads stays true."""
        if self._is_read_only:
            raise StorageError(f"The {self.name} at {self.location} is read-only. Check its owner and permissions.")
        with self.reading() as connection, connection.begin():
            if not self.is_shared:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection

    @insistent
    def query(self, statement: str, values: Sequence[Any]) -> list[Any]:
        """One statement with `?` for its values, at a tenth of the cost of `reading`. A change is committed."""
        if self.is_shared:
            with self.writing() as connection:
                return Statements(connection).query(statement, values)
        with self._using_kept:
            try:
                self._kept = self._kept or self._engine.raw_connection()
                return list(self._kept.driver_connection.execute(statement, values))
            except (sa.exc.SQLAlchemyError, sqlite3.Error) as error:
                raise self._failure(error) from error

    def stream(self, statement: str, values: Sequence[Any]) -> Iterator[Any]:
        """For rows that may be too many to hold."""
        with self.reading() as connection:
            text = statement.replace("?", "%s") if self.is_shared else statement
            yield from connection.execution_options(yield_per=1000).exec_driver_sql(text, tuple(values))

    @contextlib.contextmanager
    def transaction(self) -> Iterator[Statements]:
        """Like `writing`, at the cost of `query`."""
        if self.is_shared or self._is_read_only:
            with self.writing() as connection:
                yield Statements(connection)
            return
        with self._using_kept, self._translating():
            self._kept = self._kept or self._engine.raw_connection()
            with self._kept.driver_connection as own:
                own.execute("BEGIN IMMEDIATE")
                yield Statements(own)

    def close(self) -> None:
        with self._using_kept:
            if kept := self._kept:
                self._kept = None
                kept.close()
        self._engine.dispose()
        self._stack.close()

    def _connect(self) -> sa.Connection:
        give_up = time.monotonic() + _RESTART_S
        while True:
            try:
                connection = self._engine.connect()
            except sa.exc.OperationalError:
                if not (self.is_shared and self._was_reached) or time.monotonic() > give_up:
                    self._was_reached = False
                    raise
                time.sleep(0.2)
            else:
                self._was_reached = True
                return connection

    def _open_file(self, path: Path) -> sa.Engine:
        if not _is_writable(path):
            # Even to read, SQLite writes beside the file; and an older format has to be migrated.
            folder = Path(self._stack.enter_context(tempfile.TemporaryDirectory(prefix="wf-")))
            for part in filter(Path.exists, (path, Path(f"{path}-wal"))):
                shutil.copyfile(part, folder / part.name)
            path = folder / path.name
        return _sqlite(path)

    def _migrate(self, migrations: Sequence[Migration]) -> None:
        with self.reading() as connection:
            if self._version(connection, len(migrations)) == len(migrations):
                return
        with self.writing() as connection:
            if self.is_shared:
                connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
            _formats.create(connection, checkfirst=True)
            for migration in migrations[self._version(connection, len(migrations)) :]:
                migration(connection)
            connection.execute(_formats.delete().where(_formats.c.name == self.name))
            connection.execute(_formats.insert().values(name=self.name, version=len(migrations)))

    def _version(self, connection: sa.Connection, newest: int) -> int:
        if not sa.inspect(connection).has_table(_formats.name):
            return 0
        version: int = connection.scalar(sa.select(_formats.c.version).where(_formats.c.name == self.name)) or 0
        if version > newest:
            raise StorageError(
                f"The {self.name} at {self.location} has format version {version}, "
                f"and this wf reads up to version {newest}. Upgrade wf."
            )
        return version

    @contextlib.contextmanager
    def _translating(self) -> Iterator[None]:
        try:
            yield
        except (sa.exc.SQLAlchemyError, sqlite3.Error) as error:
            raise self._failure(error) from error

    def _failure(self, error: Exception) -> StorageError:
        cause = getattr(error, "orig", None) or error
        reason = hide_url_passwords(str(cause).strip().partition("\n")[0])
        kind = _ConnectionLost if getattr(error, "connection_invalidated", False) else StorageError
        return kind(f"The {self.name} at {self.location} failed: {reason}. {self._advice(cause)}")

    def _advice(self, cause: BaseException) -> str:
        if self.is_shared:
            return "Check `storage.database` in wf.yaml, and that the server is up and has space."
        code = getattr(cause, "sqlite_errorcode", 0) & 0xFF
        if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            return "The file is damaged. Restore it, salvage it with sqlite3's `.recover`, or move it away."
        if code == sqlite3.SQLITE_BUSY:
            return "Another process keeps it locked; try again when that one is done."
        return "If the disk is full, free some space (`wf clean` can). All that was committed is kept."


class SideDatabase:
    """A database beside the journal, with a format of its own. It is made only once something is put in."""

    name: ClassVar[str]
    migrations: ClassVar[Sequence[Migration]]

    def __init__(self, project: Path, url: str | None = None) -> None:
        self._project, self._url = project, url
        self._opened: Database | None = None
        self._opening = threading.Lock()

    @property
    def exists(self) -> bool:
        return bool(self._url or self._opened) or (self._project / FOLDER / f"{self.name}.db").exists()

    @property
    def database(self) -> Database:
        with self._opening:
            if self._opened is None:
                place = self._url or state_folder(self._project) / f"{self.name}.db"
                self._opened = Database(self.name, place, self.migrations)
            return self._opened

    def close(self) -> None:
        if self._opened:
            self._opened.close()


def _is_writable(path: Path) -> bool:
    return os.access(path.parent, os.W_OK) and (os.access(path, os.W_OK) or not path.exists())


def _sqlite(path: Path) -> sa.Engine:
    engine = sa.create_engine(
        sa.URL.create("sqlite", database=str(path)),
        connect_args={"timeout": _LOCK_WAIT_S, "isolation_level": None},
        max_overflow=-1,
    )

    @sa.event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _: Any) -> None:
        if connection.execute("PRAGMA journal_mode").fetchone()[0] != "wal":
            # SQLite does not wait for its lock when it changes the mode, so first users take turns.
            from filelock import FileLock

            with FileLock(f"{path}.lock"):
                connection.execute("PRAGMA journal_mode=WAL")
        # In WAL mode a commit then survives the death of the process, without waiting for the disk.
        connection.execute("PRAGMA synchronous=NORMAL")

    return engine


def _postgresql(url: str) -> sa.Engine:
    address = sa.make_url(with_password_escaped(url))
    if address.get_backend_name() not in ("postgresql", "postgres"):
        raise StorageError("`storage.database` in wf.yaml must be a postgresql:// URL.")
    try:
        return sa.create_engine(
            address.set(drivername="postgresql+psycopg2", query={"connect_timeout": "10", **address.query}),
            pool_pre_ping=True,
            executemany_mode="values_plus_batch",
        )
    except ImportError as error:
        raise StorageError('PostgreSQL needs a driver: install wf with its "postgres" extra.') from error
