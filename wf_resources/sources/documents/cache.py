"""What was parsed before, by the file's content. Losing it costs only time, so its failures are passed over."""

import contextlib
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Self

import sqlalchemy as sa

from wf_resources.errors import StorageError
from wf_resources.sources.documents.parsing import VERSION, Parsed, parse
from wf_resources.sources.files.fingerprints import content_of, stamp_of
from wf_resources.sources.files.parsers import isolated
from wf_resources.storage.database import Database
from wf_resources.storage.state import state_folder
from wf_resources.values import Json, decode, encode

_KEPT_DAYS = 30
_MOST_WAITING = 4 * 2**20

_tables = sa.MetaData()
_parsed = sa.Table(
    "parsed",
    _tables,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("day_used", sa.Integer, nullable=False, index=True),
    sa.Column("value", sa.LargeBinary, nullable=False),
)


class Cache:
    """Serves any threads. What `may_keep` refuses, such as text with a secret, is parsed each time."""

    def __init__(self, project: Path, may_keep: Callable[[Json], bool]) -> None:
        self._project, self._may_keep = project, may_keep
        self._lock = threading.Lock()
        self._today = int(time.time() // 86400)
        self._database: Database | None = None
        self._known: set[str] | None = None
        self._used: list[dict[str, str]] = []
        self._waiting: dict[str, bytes] = {}
        self._size = 0
        self._contents: dict[tuple[Path, str], str] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        with self._lock:
            self._save()
            if self._database:
                self._database.close()

    def parse(self, path: Path, kind: str, *options: object) -> Parsed:
        return Parsed(*self.recall(path, f"{kind} {options}", lambda: isolated(parse, path, kind, *options)))

    def recall(
        self, path: Path, what: str, make: Callable[[], Json], holds: Callable[[Json], bool] = lambda _: True
    ) -> Json:
        """What `make` gave for a file with this content, if that still `holds`."""
        stamp = stamp_of(path)
        if (path, stamp) not in self._contents:
            self._contents[path, stamp] = content_of(path)
        name = f"{VERSION} {what} {self._contents[path, stamp]}"
        with self._lock:
            found = self._find(name)
        if found and holds(found):
            return found
        parsed = make()
        if stamp == stamp_of(path) and self._may_keep(parsed):
            with self._lock:
                self._waiting[name] = encode(parsed)
                self._size += len(self._waiting[name])
                if self._size > _MOST_WAITING:
                    self._save()
        return parsed

    def _find(self, name: str) -> Json:
        with contextlib.suppress(StorageError, ValueError):
            if self._known is None:
                self._known = set()
                self._database = Database("cache", state_folder(self._project) / "parsed.db", [_tables.create_all])
                with self._database.reading() as connection:
                    self._known = set(connection.scalars(sa.select(_parsed.c.name)))
            if self._database and name in self._known:
                with self._database.reading() as connection:
                    value = connection.exec_driver_sql("SELECT value FROM parsed WHERE name = ?", (name,)).scalar()
                self._used.append({"used": name})
                return decode(value or b"")
        return None

    def _save(self) -> None:
        rows = [{"name": name, "day_used": self._today, "value": value} for name, value in self._waiting.items()]
        used, self._used, self._waiting, self._size = self._used, [], {}, 0
        if not self._database:
            return
        with contextlib.suppress(StorageError), self._database.writing() as connection:
            if rows:
                connection.execute(_parsed.insert().prefix_with("OR REPLACE"), rows)
            if used:
                stale = _parsed.update().where(_parsed.c.name == sa.bindparam("used"), _parsed.c.day_used < self._today)
                connection.execute(stale.values(day_used=self._today), used)
            connection.execute(_parsed.delete().where(_parsed.c.day_used < self._today - _KEPT_DAYS))
