"""`read: {sql: URL}`: SQLite, PostgreSQL and MySQL, read-only."""

from __future__ import annotations

import contextlib
import sqlite3
from collections import Counter
from collections.abc import Callable, Iterator
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import Field, PositiveInt

from wf_resources.errors import AttemptError, ItemError, StepError
from wf_resources.frames import as_decimals
from wf_resources.settings import Settings
from wf_resources.sources.base import Source, Written, holds_template
from wf_resources.sources.databases.connections import (
    POSTGRESQL,
    RECEIPTS,
    SQLITE,
    Product,
    cause,
    connect,
    product_of,
    server_engine,
    sqlite_name,
    url_problems,
    usable_product,
)
from wf_resources.sources.databases.queries import Query
from wf_resources.sources.plain import plain
from wf_resources.values import Json, encode

if TYPE_CHECKING:
    import sqlalchemy as sa

_TEMPLATE_IN_QUERY = (
    "`query` holds a template, which would paste a value into SQL. "
    'Write :name there, and give the value as `params: {name: "{{ ... }}"}`.'
)


class SqlOptions(Settings):
    sql: str
    query: str | None = None
    params: dict[str, Json] = Field(default_factory=dict)
    max_rows: PositiveInt | None = None


class SqlSource(Source[SqlOptions]):
    Options = SqlOptions
    secret_options = ("sql",)
    _connection: Any = None

    @classmethod
    def bind(cls, written: Written, rendered: dict[str, Json]) -> dict[str, Json]:
        if holds_template(written.get("query")):
            raise StepError(_TEMPLATE_IN_QUERY)
        return rendered

    @classmethod
    def problems(cls, options: Written, project: Path) -> list[str]:
        url, text, params = str(options["sql"]), options.get("query"), options.get("params", {})
        found = [_TEMPLATE_IN_QUERY] if holds_template(text) else []
        found += url_problems(url, project)
        if isinstance(text, str) and not found:
            # While the URL is unknown, only what is wrong in every dialect counts.
            dialects = [product.dialect] if (product := product_of(url)) else ["postgresql", "mysql", "sqlite"]
            return min((_query_problems(Query(text, dialect), params) for dialect in dialects), key=len)
        return found

    @classmethod
    def columns(cls, options: Written, project: Path) -> list[str] | None:
        return None if options.get("query") else ["table", "row"]

    def read(self) -> Iterator[Json]:
        import sqlalchemy as sa

        options = self.options
        product = usable_product(options.sql)
        query = None if options.query is None else Query(options.query, product.dialect)
        if query and (problems := _query_problems(query, options.params)):
            raise StepError(problems[0])
        try:
            with connect(product, lambda: self._engine(product)) as connection:
                self._connection = connection.connection.dbapi_connection
                yield from self._answer(connection, query) if query else self._all_tables(connection)
        except (sa.exc.SQLAlchemyError, sqlite3.Error, ValueError, OverflowError) as error:
            raise AttemptError(f"{product.title} refused the read: {cause(error)}.") from None

    def cancel(self) -> None:
        import socket

        with contextlib.suppress(Exception):  # The connection may be closing just now.
            if isinstance(self._connection, sqlite3.Connection):
                self._connection.interrupt()
            elif hasattr(self._connection, "cancel"):
                self._connection.cancel()
            else:
                self._connection._sock.shutdown(socket.SHUT_RDWR)  # PyMySQL has no public way.

    def _engine(self, product: Product) -> sa.Engine:
        import sqlalchemy as sa

        if product is SQLITE:
            name = sqlite_name(self.options.sql)
            path = self.reading.locate(name)
            if not name or not path.is_file():
                raise ItemError(f"{self.options.sql}: there is no such file. Write sqlite:///relative or ////absolute.")
            return sa.create_engine("sqlite://", creator=lambda: _open_sqlite(path), poolclass=sa.NullPool)
        engine = server_engine(product, self.options.sql, "SET SESSION TRANSACTION READ ONLY")
        return engine.execution_options(postgresql_readonly=True) if product is POSTGRESQL else engine

    def _answer(self, connection: sa.Connection, query: Query) -> Iterator[Json]:
        import sqlalchemy as sa

        query, spread = query.fitted_to(self.options.params)
        has_arrays = connection.dialect.name == "postgresql"
        values: list[sa.BindParameter[Any]] = []
        for name in query.parameters:
            value = self.options.params[name]
            if isinstance(value, dict) or (isinstance(value, list) and name not in spread and not has_arrays):
                value = encode(value).decode()
            values.append(sa.bindparam(name, value, expanding=name in spread))
        statement = sa.text(query.for_sqlalchemy()).bindparams(*values)
        result = connection.execute(statement, execution_options={"stream_results": query.is_select})
        limit = self.options.max_rows
        try:
            for count, row in enumerate(_rows(result, self.reading.declare)):
                if count == limit:
                    self.reading.warn(f"Only the first {limit} rows of the answer are read, as `max_rows` says.")
                    break
                yield row
        finally:
            _abandon(connection, result)

    def _all_tables(self, connection: sa.Connection) -> Iterator[Json]:
        import sqlalchemy as sa

        limit = self.options.max_rows
        catalog = sa.inspect(connection)
        schemas: list[str | None] = [None]
        if connection.dialect.name == "postgresql":
            schemas += sorted(set(catalog.get_schema_names()) - {"information_schema", catalog.default_schema_name})
        elif not catalog.default_schema_name and connection.dialect.name == "mysql":
            raise ItemError("The URL names no database. End it in /NAME.")
        cut = []
        tables = [(schema, table) for schema in schemas for table in sorted(catalog.get_table_names(schema))]
        for schema, table in tables:
            if table == RECEIPTS:
                continue
            name = f"{schema}.{table}" if schema else table
            try:
                key = catalog.get_pk_constraint(table, schema)["constrained_columns"]
                select = sa.select(sa.text("*")).select_from(sa.table(sa.quoted_name(table, True), schema=schema))
                select = select.order_by(*(sa.column(sa.quoted_name(column, True)) for column in key))
                result = connection.execute(
                    select.limit(limit and limit + 1), execution_options={"stream_results": True}
                )
            except sa.exc.SQLAlchemyError as error:
                if connection.invalidated:
                    raise
                if not limit:
                    advice = "Give a `query`, or set `max_rows` for a sample of the tables that can be read."
                    raise ItemError(f"The table {name} cannot be read: {cause(error)}. {advice}") from None
                connection.rollback()
                self.reading.warn(f"Skipped the table {name}: {cause(error)}.")
                continue
            try:
                for count, row in enumerate(_rows(result)):
                    if count != limit:
                        yield {"table": name, "row": row}
                    else:
                        cut.append(name)
            except GeneratorExit:
                _abandon(connection, result)
                raise
        if cut:
            self.reading.warn(f"Only the first {limit} rows are read of: {', '.join(cut)}. Raise `max_rows` for more.")


def _query_problems(query: Query, params: Json) -> list[str]:
    if not isinstance(params, dict):
        return query.problems()
    return [
        *query.problems(),
        *(f"`query` uses :{name}, but `params` has no {name}." for name in sorted(query.parameters - set(params))),
        *(
            f"`params` has {name}, but `query` does not use :{name} (inside quotes, that is text)."
            for name in sorted(set(params) - query.parameters)
        ),
    ]


def _open_sqlite(path: Path) -> sqlite3.Connection:
    connection = sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)
    # ATTACH and VACUUM INTO would reach other files.
    connection.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)
    connection.text_factory = lambda data: data.decode(errors="replace")
    return connection


def _rows(result: sa.CursorResult[Any], declare: Callable[[Json], None] = lambda columns: None) -> Iterator[Json]:
    names = list(result.keys())
    for name, count in Counter(names).items():
        if count > 1:
            raise ItemError(f'The answer has two columns named "{name}". Rename one with AS.')
    untyped = set(range(len(names)))
    for cells in result:
        # A driver tells a column's type in its own codes, but each gives a decimal as a Decimal.
        if untyped and (seen := {place for place in untyped if cells[place] is not None}):
            untyped -= seen
            declare(as_decimals(names[place] for place in seen if isinstance(cells[place], Decimal)))
        yield dict(zip(names, map(plain, cells), strict=True))


def _abandon(connection: sa.Connection, result: sa.CursorResult[Any]) -> None:
    """To close a cursor, PyMySQL reads all its other rows. Its public methods offer no way around that."""
    if unread := getattr(result.cursor, "_result", None):
        unread.unbuffered_active = False
        connection.invalidate()
    else:
        result.close()
