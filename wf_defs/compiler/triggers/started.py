"""Which files have had their run. A cursor cannot hold that many, and Dagster forgets a run key with its run."""

from collections.abc import Collection
from pathlib import Path

import sqlalchemy as sa

from wf_defs.engine.runs.storage import storage_setting
from wf_resources.storage.database import Database
from wf_resources.storage.state import state_folder
from wf_resources.values import pieces

_KEYS_A_QUERY = 500
_started = sa.Table("wf_started_files", sa.MetaData(), sa.Column("key", sa.Text, primary_key=True))


class StartedFiles:
    def __init__(self, root: Path) -> None:
        location = storage_setting(root, "database") or state_folder(root) / "triggers.db"
        self._database = Database("record of triggered files", location, [_started.create])

    def among(self, keys: list[str]) -> set[str]:
        found: set[str] = set()
        with self._database.reading() as connection:
            for some in pieces(keys, _KEYS_A_QUERY):
                found.update(connection.scalars(sa.select(_started.c.key).where(_started.c.key.in_(some))))
        return found

    def add(self, keys: Collection[str]) -> None:
        if keys:
            with self._database.writing() as connection:
                connection.execute(_started.insert(), [{"key": key} for key in keys])

    def close(self) -> None:
        self._database.close()
