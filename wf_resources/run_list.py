"""Lists a local journal's runs without SQLAlchemy, whose import would be three quarters of `wf runs`."""

import sqlite3
from collections.abc import Iterable, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from wf_resources.state import FOLDER

JOURNAL_FILE = "journal.db"
NEWEST_FIRST = "SELECT id, pipeline, status, preview, started, duration_s FROM wf_runs ORDER BY started DESC"
_KNOWN_FORMAT = 1

RunLine = dict[str, Any]


def as_lines(rows: Iterable[Sequence[Any]], pipeline: str | None) -> list[RunLine]:
    return [
        {"run_id": run, "pipeline": name, "status": status, "preview": bool(preview), "started": at, "duration_s": took}
        for run, name, status, preview, at, took in rows
        if pipeline in (None, name)
    ]


def ended_runs(project: Path, pipeline: str | None) -> list[RunLine] | None:
    """None where it takes the Journal: to tell whether a run is alive, to migrate, or to explain a fault."""
    address = (project / FOLDER / JOURNAL_FILE).absolute().as_uri()
    try:
        with closing(sqlite3.connect(f"{address}?mode=rw", uri=True)) as connection:
            version = connection.execute("SELECT version FROM wf_formats WHERE name = 'journal'").fetchone()
            if version != (_KNOWN_FORMAT,):
                return None
            lines = as_lines(connection.execute(NEWEST_FIRST), pipeline)
    except sqlite3.Error:
        return None
    return None if any(line["status"] == "running" for line in lines) else lines
