"""Keeps a resume from adding rows twice to a table with no key.

Only the database knows whether a commit came before a kill, so a receipt is committed there with the rows.
"""

import hashlib
import io
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import sqlalchemy as sa

from wf_resources.errors import ItemError
from wf_resources.sinks.databases.table import Numbered, TargetTable
from wf_resources.sources.databases.connections import RECEIPTS
from wf_resources.storage.state import replacing
from wf_resources.values import digest, encode

_DIGEST_BYTES = 12
_TABLE_DIGITS = 8
_receipts = sa.Table(
    RECEIPTS,
    sa.MetaData(),
    sa.Column("step", sa.String(32), primary_key=True),
    sa.Column("task", sa.String(32), primary_key=True),
    sa.Column("written", sa.DateTime, server_default=sa.func.current_timestamp()),
    mysql_engine="InnoDB",
)


@dataclass
class Leftovers:
    """The rows that other runs added from the same new files, and left those files new."""

    folders: dict[str, Path] = field(default_factory=dict)
    """By the id of each run."""
    unfinished: Collection[str] = ()
    """The runs that left all their files new, so that this run must have each of their rows."""
    _rows: dict[str, dict[str, Counter[bytes]]] = field(default_factory=dict)

    def of(self, connection: sa.Connection, start: str) -> dict[str, Counter[bytes]]:
        """Each run's, in the table whose receipts start so. A step's items share them, and each takes out its own."""
        if start not in self._rows:
            tasks = sa.select(_receipts.c.task).where(_receipts.c.task.startswith(start))
            committed = set(connection.scalars(tasks)) if self.folders else set()
            self._rows[start] = {run: Counter() for run in self.folders}
            for run, folder in self.folders.items():
                for path in folder.glob(f"{start}*"):
                    self._rows[start][run].update(_digests(path) if path.name in committed else ())
        return self._rows[start]


class RowReceipt:
    """`step` is the same for each list that this step of this run is given, in any leg, and `task` names the list.

    The digests of the rows are kept in `folder`. They tell a list that has changed from the earlier one.
    """

    def __init__(self, table: str, step: str, task: str, folder: Path, leftovers: Leftovers | None = None) -> None:
        self._start = digest(table)[:_TABLE_DIGITS]
        self._step, self._task = step, self._start + task[_TABLE_DIGITS:]
        self._folder, self._leftovers = folder, leftovers or Leftovers()
        self._taken: list[tuple[Counter[bytes], bytes]] = []

    @property
    def may_have_written(self) -> bool:
        return any(self._folder.glob(f"{self._start}*"))

    def unwritten(self, connection: sa.Connection, table: TargetTable, rows: Iterable[Numbered]) -> Iterator[Numbered]:
        """The rows that no earlier leg has added. The receipt joins the transaction."""
        _receipts.create(connection, checkfirst=True)
        self._void_if_empty(connection, table)
        tasks = list(connection.scalars(sa.select(_receipts.c.task).where(_receipts.c.step == self._step)))
        if tasks == [self._task]:
            return iter(())
        if self._task not in tasks:
            # If a killed process's commit is still on its way, this waits for it and fails.
            connection.execute(_receipts.insert().values(step=self._step, task=self._task))
        written = Counter(each for task in tasks for each in _digests(self._folder / task))
        return self._without(written, self._leftovers.of(connection, self._start), rows, self._task not in tasks)

    def withdraw(self) -> None:
        """The write has failed, and its next attempt must find the other runs' rows again."""
        for others, mark in self._taken:
            others[mark] += 1

    def _void_if_empty(self, connection: sa.Connection, table: TargetTable) -> None:
        """Receipts count only while the table has rows, and it may have been dropped or emptied since."""
        if not table.is_empty():
            return
        is_its = _receipts.c.task.startswith(self._start) | (_receipts.c.step == self._step)
        found = connection.execute(sa.select(_receipts.c.step, _receipts.c.task).where(is_its)).all()
        # Another run may have committed its rows and receipt between the two looks.
        for step, task in found if table.is_empty() else ():
            connection.execute(_receipts.delete().filter_by(step=step, task=task))

    def _without(
        self, written: Counter[bytes], left: dict[str, Counter[bytes]], rows: Iterable[Numbered], is_new: bool
    ) -> Iterator[Numbered]:
        adds_rows = False
        with replacing(self._folder / self._task) if is_new else io.BytesIO() as file:
            for number, row in rows:
                mark = hashlib.sha256(encode(row)).digest()[:_DIGEST_BYTES]
                if _take(mark, written):
                    continue
                if others := next((each for each in left.values() if mark in each), None):
                    _take(mark, others)
                    self._taken.append((others, mark))
                else:
                    adds_rows = True
                    file.write(mark)
                    yield number, row
            if adds_rows and (other := next((run for run in self._leftovers.unfinished if left[run]), None)):
                raise ItemError(
                    f"run {other} did not finish, and has added other rows to it from the same new files. "
                    f"Finish it with `wf resume {other}`, or remove its rows and give the write a `key`."
                )
            if outdated := written.total():
                raise ItemError(
                    f"this run added {outdated:,} rows to it earlier that its input no longer has, and with no `key` "
                    "they cannot be taken back. Remove this run's rows from the table, and start a new run. "
                    "With `key` and `prune`, wf does that itself."
                )


def _take(mark: bytes, rows: Counter[bytes]) -> bool:
    if (count := rows.pop(mark, 0)) > 1:
        rows[mark] = count - 1
    return bool(count)


def _digests(path: Path) -> Iterator[bytes]:
    try:
        data = path.read_bytes()
    except FileNotFoundError:
        raise ItemError(
            "this run has added other rows to it before, and this machine does not know which. Set `key`."
        ) from None
    return (data[start : start + _DIGEST_BYTES] for start in range(0, len(data), _DIGEST_BYTES))
