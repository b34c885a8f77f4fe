"""Finds the rows that a run wrote to a table or a store in an earlier leg, and no longer has.

Neither tells what it held before, so they cannot be taken back. Each write adds to a log in the run's folder:
a line for its task, then a line for each row with the values by which a later write would replace or prune it.
"""

import contextlib
import itertools
import os
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from wf_resources.sinks.columns import cell_text
from wf_resources.sinks.options import Prune
from wf_resources.storage.state import FOLDER
from wf_resources.values import Json, decode, digest, encode, shortened

_LOGS = "rows-v1-{}.jsonl"
_appending = threading.Lock()

_Values = dict[str, str]


def written_folder(project: Path, run_id: str) -> Path:
    """Where a run notes what it has written."""
    return project / FOLDER / "runs" / run_id / "written"


class Write(NamedTuple):
    task: str
    step: str
    database: str | None
    """None for a store."""
    table: str
    key: list[str]
    prune: Prune
    time: float = 0
    was_empty: bool = False
    """The table had no rows, so those of earlier writes are gone."""

    def note(self, folder: Path, rows: Iterable[dict[str, Json]], was_empty: bool = False) -> None:
        fields = [*self.key, *(() if isinstance(self.prune, bool) else self.prune)]
        folder.mkdir(parents=True, exist_ok=True)
        with _appending, (folder / _LOGS.format(os.getpid())).open("ab") as log:
            log.write(b"\n" + encode(self._replace(time=time.time(), was_empty=was_empty)))
            for row in rows:
                values = {name: cell_text(row[name]) for name in fields if name in row} or {"": digest(row)}
                log.write(b"\n" + encode(values))

    def replaces(self, rows: Iterable[_Values]) -> Iterator[_Values]:
        """After it, the table has no older row that has all the values of one of these."""
        if self.prune is True:
            yield {}
        elif isinstance(self.prune, dict):
            choices = (given if isinstance(given, list) else [given] for given in self.prune.values())
            yield from (
                dict(zip(self.prune, map(cell_text, each), strict=True)) for each in itertools.product(*choices)
            )
        for row in rows:
            yield {name: row[name] for name in self.key} or row
            if isinstance(self.prune, list):
                yield {name: row[name] for name in self.prune}


def rows_left_behind(folder: Path, stands: Callable[[str], bool]) -> str | None:
    """Says which there are. `stands` tells whether a task is still one of the run's."""
    left: dict[tuple[str | None, str], list[tuple[Write, _Values]]] = defaultdict(list)
    for write, rows in _writes(folder):
        if not stands(write.task):
            left[write.database, write.table] += ((write, row) for row in rows)
    for table, old in left.items():
        # By some fields' names and the hash of their values: when such rows were last replaced.
        replaced: dict[tuple[str, ...], dict[int, float]] = defaultdict(dict)
        for write, rows in (each for each in _writes(folder) if (each[0].database, each[0].table) == table):
            for values in [{}] if write.was_empty else write.replaces(rows) if stands(write.task) else ():
                times, mark = replaced[tuple(values)], hash(tuple(values.values()))
                times[mark] = max(write.time, times.get(mark, 0))
        for write, row in old:
            if all(times.get(hash(tuple(map(row.get, names))), 0) <= write.time for names, times in replaced.items()):
                return _message(write, row)
    return None


def _message(write: Write, row: _Values) -> str:
    example = "" if "" in row else f", such as {shortened(row, 80)}"
    advice = ", or give the write a `prune` that covers them and resume" if write.database else ""
    place = f'{"table" if write.database else "store"} "{write.table}"'
    return (
        f'Before this resume, step "{write.step}" wrote rows to the {place} that the run '
        f"no longer has, or has under another `key`{example}. wf cannot take them back. "
        f"Remove them and start a new run{advice}."
    )


def _writes(folder: Path) -> Iterator[tuple[Write, Iterator[_Values]]]:
    for write, entries in itertools.groupby(_entries(folder), key=lambda entry: entry[0]):
        yield write, (values for _, values in entries if values)


def _entries(folder: Path) -> Iterator[tuple[Write, _Values | None]]:
    for path in folder.glob(_LOGS.format("*")):
        with path.open("rb") as log:
            for line in log:
                with contextlib.suppress(ValueError):  # A kill may have cut the last line short.
                    if isinstance(entry := decode(line), list):
                        write, entry = Write(*entry), None
                    yield write, entry
