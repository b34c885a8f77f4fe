"""`write: {sql: URL}`: puts rows into a table, all or none."""

import contextlib
import sqlite3
import threading
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from pathlib import Path

import sqlalchemy as sa

from wf_resources.errors import AttemptError, ItemError
from wf_resources.sinks.columns import ColumnType, Declared, as_row, column_types, elements_of
from wf_resources.sinks.databases.keys import Repeats, key_of
from wf_resources.sinks.databases.pruning import prune
from wf_resources.sinks.databases.receipts import RowReceipt
from wf_resources.sinks.databases.table import Numbered, TargetTable
from wf_resources.sinks.options import TableOptions
from wf_resources.sources.databases.connections import (
    MYSQL,
    SQLITE,
    cause,
    connect,
    server_engine,
    sqlite_name,
    usable_product,
)
from wf_resources.values import Json

Note = Callable[[Iterable[dict[str, Json]], bool], None]
"""Is given the rows that are written, and whether the table was empty."""

_LOCK_WAIT_S = 60
# Otherwise MySQL cuts and rounds what does not fit, and calls that success.
_STRICT = "SET SESSION sql_mode = CONCAT_WS(',', NULLIF(@@sql_mode, ''), 'STRICT_ALL_TABLES')"
_LOCKS = {
    "sqlite": "BEGIN IMMEDIATE",
    "postgresql": "SELECT pg_advisory_xact_lock({})",
    "mysql": "SELECT GET_LOCK('wf table {}', 86400)",
}
"""Writes to one table take turns. Else the runs of a backfill would each make it, or prune it into a deadlock."""
_turns: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)
"""The items of one process wait here, and not each on a connection of its own."""


class TableWrite:
    """Its methods block, and raise ItemError."""

    def __init__(
        self,
        options: TableOptions,
        value: Json,
        warn: Callable[[str], None],
        declared: Declared | None = None,
        failed_before: Iterable[Json] = (),
    ) -> None:
        """`failed_before`: rows that failed in earlier steps, and that `value` may have left out."""
        self._options, self._elements = options, elements_of(value)
        self._declared, self._failed_before = declared or {}, failed_before
        self._warn: Callable[[str], None] = lambda message: warn(f'The table "{options.table}": {message}')
        self._cancelled = threading.Event()
        self._types: dict[str, ColumnType] = {}
        self._count = 0

    def cancel(self) -> None:
        self._cancelled.set()

    def rehearse(self) -> int:
        """Goes through the rows without the database, and gives their number."""
        self._survey()
        with self._naming(), contextlib.closing(Repeats()) as repeats:
            if key := self._options.key:
                repeats.add((number, key_of(number, row, key), sorted(row.items())) for number, row in self._rows())
            repeats.check()
        return self._count

    def _survey(self) -> None:
        with self._naming():
            self._types = column_types(self._counted(), self._declared)
        if left_out := len(self._elements) - self._count:
            self._warn(f"{left_out} of {len(self._elements)} rows are null or have an `_error`, and are left out.")

    def write(self, locate: Callable[[str], Path], receipt: RowReceipt, note: Note = lambda *_: None) -> int:
        """With a key, a second write changes nothing, so the receipt is not used. `note` comes before the commit."""
        product = usable_product(url := self._options.sql)
        self._survey()
        if not self._count and self._options.prune is True:
            raise ItemError(
                f'There are no rows to write, so `prune: true` would empty the table "{self._options.table}". '
                "If no rows are to be expected at times, give the step an `if`."
            )
        if not (self._count or isinstance(self._options.prune, dict) or receipt.may_have_written):
            return 0

        def engine() -> sa.Engine:
            return _sqlite(url, locate) if product is SQLITE else server_engine(product, url, _STRICT)

        with _turns[self._options.table], connect(product, engine) as connection, self._naming():
            table = None
            try:
                if product is MYSQL and not connection.dialect.default_schema_name:
                    raise ItemError("the URL names no database. End it in /NAME.")
                lock = _LOCKS[product.dialect].format(zlib.crc32(self._options.table.lower().encode()))
                connection.exec_driver_sql(lock)
                table = TargetTable(connection, self._options.table, self._options.key)
                was_empty = not table.exists or table.is_empty()
                self._put(connection, table, None if self._options.key else receipt)
                note((row for _, row in self._rows()), was_empty)
                self._check_cancelled()
                connection.commit()
            except (ItemError, sa.exc.SQLAlchemyError) as error:
                receipt.withdraw()
                if product is MYSQL and table and table.is_new:  # MySQL cannot roll back the making of a table.
                    with contextlib.suppress(sa.exc.SQLAlchemyError):
                        connection.rollback()
                        table.drop_if_empty()
                if isinstance(error, ItemError):
                    raise
                raise AttemptError(
                    f'{product.title} did not confirm the write to "{self._options.table}": {cause(error)}. '
                    "A resume writes nothing twice."
                ) from None
        return self._count

    def _put(self, connection: sa.Connection, table: TargetTable, receipt: RowReceipt | None) -> None:
        if table.exists:
            table.widen(self._types)
        elif self._count:
            table.create(self._types)
        else:
            return
        table.expect(self._types, self._rows)
        with contextlib.closing(Repeats()) as repeats:
            table.put(receipt.unwritten(connection, table, self._rows()) if receipt else self._rows(), repeats)
        if among := self._options.prune:
            failed = (each for each in self._elements if each is None or as_row(each).get("_error"))
            prune(table, among, self._options.key, self._rows, chain(failed, self._failed_before))

    def _rows(self) -> Iterator[Numbered]:
        for number, element in enumerate(self._elements, 1):
            self._check_cancelled()
            row = as_row(element)
            if row and not row.get("_error"):
                yield number, {name: row[name] for name in row if name != "_error"} if "_error" in row else row

    def _counted(self) -> Iterable[dict[str, Json]]:
        self._count = 0
        for number, row in self._rows():
            self._count += 1
            key_of(number, row, self._options.key)
            yield row

    def _check_cancelled(self) -> None:
        if self._cancelled.is_set():
            raise ItemError("the write was cancelled.")

    @contextlib.contextmanager
    def _naming(self) -> Iterator[None]:
        try:
            yield
        except AttemptError:
            raise
        except (ItemError, OSError, OverflowError, sqlite3.Error) as error:
            raise ItemError(f'Nothing is written to the table "{self._options.table}": {error}') from None


def _sqlite(url: str, locate: Callable[[str], Path]) -> sa.Engine:
    if (name := sqlite_name(url)) in ("", ":memory:"):
        raise ItemError(f"{url} names no file. Write sqlite:///relative or ////absolute.")
    (path := locate(name)).parent.mkdir(parents=True, exist_ok=True)

    def opened() -> sqlite3.Connection:
        connection = sqlite3.connect(path, timeout=_LOCK_WAIT_S, isolation_level=None)
        connection.execute("PRAGMA foreign_keys = ON")
        return connection

    return sa.create_engine("sqlite://", creator=opened, poolclass=sa.NullPool)
