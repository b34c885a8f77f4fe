"""One table of a user's database: makes it, and puts rows into it inside the caller's transaction."""

import itertools
import warnings
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa
from sqlalchemy.dialects import mysql, postgresql

from wf_resources.errors import ItemError
from wf_resources.sinks.columns import ColumnType, batches
from wf_resources.sinks.databases.cells import Fit, fit_for, has_zone
from wf_resources.sinks.databases.keys import Repeats
from wf_resources.sources.databases.connections import cause
from wf_resources.values import Json, shortened

Numbered = tuple[int, dict[str, Json]]
"""A row, with its place in the input, counted from 1."""
_Fitted = tuple[int, dict[str, object]]

_MADE_BY_WF = "Made by wf"
_MOST_VALUES = 10_000
_MOST_BYTES = 2**19
_KEY_CHARACTERS = 768
"""All that an index of MySQL holds."""
_NAME_BYTES = 63
"""PostgreSQL cuts a longer name."""
_EXACT_IN_MYSQL = ("utf8mb4_0900_bin", "utf8mb4_nopad_bin")
"""Under the other collations of MySQL and MariaDB, "a" may be the same key as "Á" or "a "."""

warnings.filterwarnings("ignore", "Did not recognize type|Skipped unsupported reflection", sa.exc.SAWarning)


class _Column(NamedTuple):
    name: str
    type: Any
    fit: Fit
    is_nullable: bool
    has_default: bool
    is_computed: bool


class TargetTable:
    def __init__(self, connection: sa.Connection, name: str, key: Sequence[str]) -> None:
        self._connection, self._key = connection, key
        self._dialect = connection.dialect.name
        self._quote = connection.dialect.identifier_preparer.quote_identifier
        self._mark = "?" if self._dialect == "sqlite" else "%s"
        schema, _, self._name = ("", "", name) if self._dialect == "sqlite" else name.rpartition(".")
        self._schema, self._name = schema or None, self._as_kept(self._name)
        self._temporaries = itertools.count()
        self.is_new = False
        catalog = sa.inspect(connection)
        self.exists = catalog.has_table(self._name, self._schema)
        # PostgreSQL keeps `create table Orders` as orders.
        if not self.exists and self._dialect == "postgresql" and catalog.has_table(self._name.lower(), self._schema):
            self.exists, self._name = True, self._name.lower()
        self._quoted = ".".join(map(self._quote, filter(None, (self._schema, self._name))))

    def create(self, types: dict[str, ColumnType]) -> None:
        self._check_apart({field: self._as_kept(field) for field in types})
        parts = [f"{self._quote(name)} {self._declared(name, each)}" for name, each in types.items()]
        if self._key:
            parts.append(f"PRIMARY KEY ({self._names(self._key)})")
        options = f" ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COMMENT='{_MADE_BY_WF}'" * (self._dialect == "mysql")
        self._execute(f"CREATE TABLE {self._quoted} ({', '.join(parts)}){options}")
        self.is_new = True
        if self._dialect == "postgresql":
            self._execute(f"COMMENT ON TABLE {self._quoted} IS '{_MADE_BY_WF}'")

    def widen(self, types: dict[str, ColumnType]) -> None:
        """In a table that wf made, a column has its type only because of what the first run's rows happened to hold."""
        catalog, where = sa.inspect(self._connection), (self._name, self._schema)
        if self._dialect == "sqlite" or catalog.get_table_comment(*where)["text"] != _MADE_BY_WF:
            return
        types = {self._as_kept(field): each for field, each in types.items()}
        for column in catalog.get_columns(*where):
            wanted = types.get(column["name"], ColumnType("empty"))
            kind, name = wanted.kind, self._quote(column["name"])
            if column["name"] in self._key or not column["nullable"]:
                continue
            if kind == "number" and isinstance(column["type"], sa.BigInteger):
                obstacle, values = f"ABS({name}) > {2**53}", name
            elif kind == "decimal" and isinstance(column["type"], mysql.DECIMAL):
                if wanted.scale <= (column["type"].scale or 0):
                    continue
                obstacle, values = "FALSE", name
            elif kind not in ("empty", "text") and isinstance(column["type"], sa.Text | mysql.LONGTEXT):
                obstacle, values = f"{name} IS NOT NULL", "NULL"
            else:
                continue
            if not self._execute(f"SELECT 1 FROM {self._quoted} WHERE {obstacle} LIMIT 1").all():
                new = self._declared(column["name"], wanted)
                change = (
                    f"MODIFY {name} {new}" if self._dialect == "mysql" else f"ALTER {name} TYPE {new} USING {values}"
                )
                self._execute(f"ALTER TABLE {self._quoted} {change}")

    def is_empty(self) -> bool:
        return not self._execute(f"SELECT 1 FROM {self._quoted} LIMIT 1").all()

    def drop_if_empty(self) -> None:
        if self.is_empty():
            self._execute(f"DROP TABLE {self._quoted}")

    def expect(self, fields: Collection[str], rows: Callable[[], Iterable[Numbered]]) -> None:
        """Comes before `put`, with the fields of all rows."""
        self._look(fields)
        stamps = [field for field, column in self._columns.items() if isinstance(column.type, mysql.TIMESTAMP)]
        # MySQL takes a time for such a column in the session's zone, and one with an offset is sent as UTC.
        if stamps and any(has_zone(row.get(field)) for _, row in rows() for field in stamps):
            self._execute("SET time_zone = '+00:00'")

    def put(self, rows: Iterable[Numbered], repeats: Repeats) -> None:
        """Raises ItemError for the first row that does not fit."""
        for batch in batches(rows, max(1, _MOST_VALUES // max(1, len(self._columns))), _MOST_BYTES):
            fitted = [(number, self._fitted(number, row)) for number, row in batch]
            if self._key:
                repeats.add((number, [cells[name] for name in self._key_columns], cells) for number, cells in fitted)
            try:
                with self._connection.begin_nested():
                    self._send(fitted)
            except sa.exc.DBAPIError as error:
                if self._connection.invalidated:
                    raise
                self._blame(fitted)
                raise ItemError(f"rows {batch[0][0]} to {batch[-1][0]} are refused: {cause(error)}.") from None
            if self._folds_keys:
                self._check_spelling(fitted)
        repeats.check()

    def is_among(self, fields: Sequence[str], rows: Iterable[Numbered]) -> str:
        """A test for `delete`: whether a row of the table has, in these fields, the values of one of these rows."""
        columns = [self._column_for(field) for field in fields]
        if None in columns:
            missing = fields[columns.index(None)]
            raise ItemError(f'`prune` names "{missing}", which is no column. They are: {", ".join(self._all)}.')
        found = [column for column in columns if column]
        names, other = self._names(column.name for column in found), f"wf_values_{next(self._temporaries)}"
        like = f"AS SELECT {names} FROM {self._quoted} LIMIT 0"
        if self._dialect == "mysql":  # Here, a later CREATE INDEX would commit.
            index = ", ".join(self._quote(column.name) + _indexed_part(column.type, len(found)) for column in found)
            like = f"(INDEX ({index})) ENGINE=InnoDB {like}"
        self._execute(f"CREATE TEMPORARY TABLE {other} {like}")
        slim = ((number, [row[field] for field in fields]) for number, row in rows)
        for batch in batches(slim, _MOST_VALUES // len(found), _MOST_BYTES):
            distinct = {tuple(map(self._cell, itertools.repeat(n), found, values)): None for n, values in batch}
            marks = ", ".join([self._marks(len(found))] * len(distinct))
            self._execute(f"INSERT INTO {other} ({names}) VALUES {marks}", *itertools.chain(*distinct))
        if self._dialect == "sqlite":
            self._execute(f"CREATE INDEX {other}_index ON {other} ({names})")
        elif self._dialect == "postgresql":
            self._execute(f"ANALYZE {other}")
        quoted = [self._quote(column.name) for column in found]
        same = " AND ".join(f"{other}.{name} = {self._quoted}.{name}" for name in quoted)
        return f"EXISTS (SELECT 1 FROM {other} WHERE {same})"

    def delete(self, tests: Sequence[str]) -> None:
        try:
            self._execute(f"DELETE FROM {self._quoted} WHERE {' AND '.join(tests)}")
        except sa.exc.IntegrityError as error:
            raise ItemError(f"a row that `prune` would remove must stay: {cause(error)}.") from None

    def _as_kept(self, name: str) -> str:
        return name.encode()[:_NAME_BYTES].decode(errors="ignore") if self._dialect == "postgresql" else name

    def _check_apart(self, columns: dict[str, str]) -> None:
        fields: dict[str, str] = {}
        for field, column in columns.items():
            if (other := fields.setdefault(column, field)) != field:
                raise ItemError(f'the fields "{other}" and "{field}" both go to its column "{column}". Rename one.')

    def _declared(self, name: str, wanted: ColumnType) -> str:
        if (wanted.kind, self._dialect) == ("empty", "sqlite"):
            return ""  # It cannot be changed later, but a column with no type keeps each value as it is given.
        return self._type(name, wanted).compile(self._connection.dialect)

    def _type(self, name: str, wanted: ColumnType) -> sa.types.TypeEngine[Any]:
        match wanted.kind, self._dialect:
            case "decimal", "mysql" if wanted.scale <= 30:
                return mysql.DECIMAL(65, wanted.scale)
            case "decimal", dialect if dialect == "postgresql" or (dialect == "sqlite" and wanted.fits_float):
                return sa.Numeric()
            case "boolean", _:
                return sa.Boolean()
            case "integer", "sqlite" if name not in self._key:
                return sa.Numeric()  # Keeps whole numbers whole, and takes the 2.5 of a later run too.
            case "integer", _:
                return sa.BigInteger()
            case "number", _:
                return sa.Double()
            case _, "mysql" if name in self._key:
                known = "SELECT collation_name FROM information_schema.collations WHERE collation_name IN (%s, %s)"
                exact = self._execute(f"{known} ORDER BY 1 DESC", *_EXACT_IN_MYSQL).scalar() or "utf8mb4_bin"
                return sa.String(_KEY_CHARACTERS // len(self._key) - 8, collation=exact)
            case "nested", _:
                return postgresql.JSONB() if self._dialect == "postgresql" else sa.JSON()
        return mysql.LONGTEXT() if self._dialect == "mysql" else sa.Text()

    def _look(self, fields: Collection[str]) -> None:
        catalog, where = sa.inspect(self._connection), (self._name, self._schema)
        if self._dialect == "mysql":
            engine = catalog.get_table_options(*where).get("mysql_engine", "")
            if engine.upper() in ("MYISAM", "MEMORY", "ARIA", "CSV", "ARCHIVE"):
                raise ItemError(f"its engine, {engine}, cannot undo a write that fails. Change it to InnoDB.")
        primary = catalog.get_pk_constraint(*where)["constrained_columns"]
        self._all: dict[str, _Column] = {}
        for each in catalog.get_columns(*where):
            is_row_id = self._dialect == "sqlite" and primary == [each["name"]] and str(each["type"]) == "INTEGER"
            is_filled = each.get("autoincrement") is True or "identity" in each or "computed" in each or is_row_id
            has_default = is_filled or each.get("default") not in (None, "NULL")
            fit = fit_for(each["type"], self._dialect)
            name, is_computed = each["name"], "computed" in each
            self._all[name] = _Column(name, each["type"], fit, each["nullable"], has_default, is_computed)
        self._folded = {name.casefold(): column for name, column in self._all.items()}
        found = {field: self._column_for(field) for field in fields}
        self._unknown = {field for field, column in found.items() if column is None}
        self._columns = {field: column for field, column in found.items() if column}
        self._check_apart({field: column.name for field, column in self._columns.items()})
        given = [column.name for column in self._columns.values()]
        self._needed = [name for name, each in self._all.items() if not (each.is_nullable or each.has_default)]
        self._key_columns = [self._columns[field].name for field in self._key if field in self._columns]
        self._can_upsert = bool(self._key) and self._is_key_unique(catalog, primary, given)
        self._folds_keys = any(self._may_fold(self._all[name].type) for name in self._key_columns)

    def _column_for(self, field: str) -> _Column | None:
        return self._all.get(name := self._as_kept(field)) or self._folded.get(name.casefold())

    def _may_fold(self, kind: Any) -> bool:
        """Whether a column of this type may take two texts for one."""
        if not isinstance(kind, sa.String) or isinstance(kind, sa.Enum):
            return False
        if self._dialect == "sqlite":  # Its collations are not reflected.
            made = "SELECT 1 FROM sqlite_master WHERE tbl_name = ? COLLATE NOCASE AND sql LIKE '%collate%'"
            return bool(self._execute(made, self._name).all())
        if self._dialect == "mysql":
            return kind.collation not in _EXACT_IN_MYSQL
        return isinstance(kind, postgresql.CITEXT) or kind.collation is not None

    def _check_spelling(self, rows: list[_Fitted]) -> None:
        """A row that the table does not have under its very key has replaced another, whose key is only alike."""
        key = [name for name in self._key_columns if isinstance(self._all[name].type, sa.String | sa.Integer)]
        padding = [" " * isinstance(self._all[name].type, sa.CHAR) for name in key]

        def spelt(cells: Iterable[object]) -> tuple[str, ...]:
            return tuple(str(cell).rstrip(spaces) for cell, spaces in zip(cells, padding, strict=True))

        sent = {name: list({cells[name]: None for _, cells in rows}) for name in self._key_columns}
        tests = " AND ".join(f"{self._quote(name)} IN {self._marks(len(each))}" for name, each in sent.items())
        statement = f"SELECT {self._names(key)} FROM {self._quoted} WHERE {tests}"
        kept = set(map(spelt, self._execute(statement, *itertools.chain(*sent.values()))))
        for number, cells in rows:
            if (own := spelt(cells[name] for name in key)) not in kept:
                raise ItemError(
                    f"row {number} has the key {shortened(own[0] if len(own) == 1 else list(own), 80, quoted=True)}, "
                    "which the table takes for another that differs in letter case, accents or spaces. "
                    "Spell them alike, or give the column a collation that tells them apart."
                )

    def _is_key_unique(self, catalog: sa.Inspector, primary: list[str], given: list[str]) -> bool:
        """Whether the database's own upsert goes by our key, and by nothing else."""
        where, key = (self._name, self._schema), set(self._key_columns)
        unique = [set(primary), *(set(each["column_names"]) for each in catalog.get_unique_constraints(*where))]
        others = (each for each in unique if each and each != key)
        if self._dialect == "mysql" and any(each != set(primary) or not each.isdisjoint(given) for each in others):
            return False
        return key in unique

    def _fitted(self, number: int, row: dict[str, Json]) -> dict[str, object]:
        if unknown := next((field for field in self._unknown if field in row), None):
            raise ItemError(
                f'row {number} has the field "{unknown}", and the table has no such column. '
                f"Add it, or leave the field out. The columns are: {', '.join(self._all)}."
            )
        cells = {}
        for field, column in self._columns.items():
            if self._key and field not in row:
                continue  # It keeps what the table has.
            cell = self._cell(number, column, value := row.get(field))
            if cell is None and (field in self._key or not (column.is_nullable or column.has_default)):
                raise _unfit(number, column, value, "no empty value")
            takes_default = cell is None and column.has_default and not (column.is_nullable and field in row)
            if not takes_default and not column.is_computed:
                cells[column.name] = cell
        return cells

    def _cell(self, number: int, column: _Column, value: Json) -> object:
        try:
            return column.fit(value)
        except ValueError as error:
            raise _unfit(number, column, value, str(error)) from None

    def _send(self, rows: list[_Fitted]) -> None:
        if self._key:  # Rows with the same columns go in one statement, and a key makes their order of no account.
            firsts: dict[tuple[str, ...], int] = {}
            rows = sorted(rows, key=lambda row: firsts.setdefault(tuple(row[1]), row[0]))
        for names, group in itertools.groupby(rows, lambda row: tuple(row[1])):
            numbers, alike = zip(*group, strict=True)
            if not self._key:
                self._insert(numbers[0], alike)
            elif self._can_upsert and set(names).issuperset(self._needed):
                # One statement cannot change a row twice.
                distinct = {tuple(cells[name] for name in self._key_columns): cells for cells in alike}
                self._insert(numbers[0], list(distinct.values()))
            else:
                for number, cells in zip(numbers, alike, strict=True):
                    if not self._update(cells):
                        self._insert(number, [cells])

    def _insert(self, number: int, rows: Sequence[dict[str, object]]) -> None:
        names = list(rows[0])
        if lacking := next((name for name in self._needed if name not in names), None):
            raise ItemError(f'row {number} has no field for the column "{lacking}", which needs a value.')
        marks = ", ".join([self._marks(len(names))] * len(rows))
        statement = f"INSERT INTO {self._quoted} ({self._names(names)}) VALUES {marks}"
        if self._can_upsert:
            changed = [self._quote(name) for name in self._changed(names)]
            if self._dialect == "mysql":
                statement += f" ON DUPLICATE KEY UPDATE {', '.join(f'{name} = VALUES({name})' for name in changed)}"
            else:
                statement += f" ON CONFLICT ({self._names(self._key_columns)}) DO UPDATE SET "
                statement += ", ".join(f"{name} = excluded.{name}" for name in changed)
        self._execute(statement, *(cell for cells in rows for cell in cells.values()))

    def _update(self, cells: dict[str, object]) -> bool:
        changed, key = self._changed(cells), self._key_columns
        settings, tests = ([f"{self._quote(name)} = {self._mark}" for name in names] for names in (changed, key))
        statement = f"UPDATE {self._quoted} SET {', '.join(settings)} WHERE {' AND '.join(tests)}"
        return self._execute(statement, *(cells[name] for name in (*changed, *key))).rowcount > 0

    def _changed(self, names: Iterable[str]) -> list[str]:
        return [name for name in names if name not in self._key_columns] or self._key_columns

    def _blame(self, rows: list[_Fitted]) -> None:
        """A constraint's error does not say which row of many it means."""
        for row in rows:
            try:
                self._send([row])
            except sa.exc.DBAPIError as error:
                if self._connection.invalidated:
                    raise
                detail = getattr(getattr(error.orig, "diag", None), "message_detail", None)
                raise ItemError(f"row {row[0]} is refused: {cause(error)}. {detail or ''}"[:500].strip()) from None

    def _marks(self, count: int) -> str:
        return f"({', '.join([self._mark] * count)})"

    def _names(self, names: Iterable[str]) -> str:
        return ", ".join(map(self._quote, names))

    def _execute(self, statement: str, *values: object) -> sa.CursorResult[Any]:
        return self._connection.exec_driver_sql(statement, values)


def _unfit(number: int, column: _Column, value: Json, takes: str) -> ItemError:
    return ItemError(
        f'row {number} has {shortened(value, 80, quoted=True)} for the column "{column.name}", '
        f"which takes {takes}. Mend the value, or change the column."
    )


def _indexed_part(kind: Any, columns: int) -> str:
    """MySQL indexes only the start of a long text."""
    most = _KEY_CHARACTERS // columns - 8
    is_long = isinstance(kind, sa.String) and not isinstance(kind, sa.Enum) and (kind.length or most + 1) > most
    return f"({min(most, 255)})" if is_long else ""
