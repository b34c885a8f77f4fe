"""A run's process holds its lock. That keeps a second resume out, and tells a reader whether the run is alive."""

import contextlib
import fcntl
import threading
import time
import zlib
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from functools import partial
from pathlib import Path
from typing import IO, Any

import sqlalchemy as sa

from wf_resources.errors import UsageError, WfError
from wf_resources.storage.database import Database
from wf_resources.storage.state import FOLDER, state_folder

_LOCK_CLASS = 0x7766
_TRIES = 10
_LOOK_EVERY_S = 0.25
# The lock lasts as long as its transaction. That must outlive being idle, but not a machine that has vanished.
_WHILE_HELD = (
    "SET LOCAL idle_in_transaction_session_timeout = 0; SET LOCAL tcp_keepalives_idle = 15; "
    "SET LOCAL tcp_keepalives_interval = 5; SET LOCAL tcp_keepalives_count = 3"
)


class RunLocks:
    """File locks, or PostgreSQL's where machines share the journal. Both end with their process."""

    def __init__(self, project: Path, database: Database) -> None:
        self._project, self._database = project, database

    @contextlib.contextmanager
    def holding(self, run_id: str) -> Iterator[None]:
        if not self._database.is_shared:
            with (state_folder(self._project, "runs", run_id) / "lock").open("a") as file:
                _insist(run_id, lambda: _lock_file(file, fcntl.LOCK_EX))
                yield
            return
        over, taken = threading.Event(), Future[None]()
        keeper = threading.Thread(target=self._keep, args=(run_id, taken, over), name="wf-lock", daemon=True)
        keeper.start()
        try:
            taken.result()
            yield
        finally:
            over.set()
            keeper.join(1)

    @contextlib.contextmanager
    def turn(self, name: str, canceled: threading.Event) -> Iterator[None]:
        """Like `holding`, but it waits for whoever has the lock."""
        with contextlib.ExitStack() as stack:
            while True:
                try:
                    stack.enter_context(self.holding(name))
                    break
                except UsageError:
                    if canceled.wait(0.05):
                        raise
            yield

    def is_held(self, run_id: str) -> bool:
        if self._database.is_shared:
            with self._database.reading() as connection:
                return not _lock_row(connection, run_id, sa.func.pg_try_advisory_xact_lock_shared)
        try:
            with (self._project / FOLDER / "runs" / run_id / "lock").open() as file:
                return not _lock_file(file, fcntl.LOCK_SH)
        except FileNotFoundError:
            return False

    def _keep(self, run_id: str, taken: Future[None], over: threading.Event) -> None:
        """A server that restarts forgets the lock, so it is taken again."""
        while not over.is_set():
            try:
                with self._database.reading() as connection:
                    connection.exec_driver_sql(_WHILE_HELD)
                    _insist(run_id, partial(_lock_row, connection, run_id, sa.func.pg_try_advisory_xact_lock))
                    if not taken.done():
                        taken.set_result(None)
                    while not over.wait(_LOOK_EVERY_S):
                        connection.exec_driver_sql("SELECT 1")
            except WfError as error:
                if not taken.done():
                    taken.set_exception(error)
                    return
                over.wait(_LOOK_EVERY_S)


def _insist(run_id: str, take: Callable[[], bool]) -> None:
    # A reader's look takes the lock for a moment, so one refusal proves nothing.
    for _ in range(_TRIES):
        if take():
            return
        time.sleep(0.02)
    raise UsageError(f"Run {run_id[:8]} is running in another process. Wait for it to end, or stop it.")


def _lock_file(file: IO[str], mode: int) -> bool:
    try:
        fcntl.flock(file, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _lock_row(connection: sa.Connection, run_id: str, take: Callable[..., Any]) -> bool:
    return bool(connection.scalar(sa.select(take(_LOCK_CLASS, zlib.crc32(run_id.encode()) >> 1))))
