"""The journal as the run's event loop uses it. All attempts and calls that end in one turn share a transaction."""

import asyncio
import contextlib
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import ParamSpec, TypeVar

from wf_resources.journal import Journal
from wf_resources.journal.attempts import Entry
from wf_resources.journal.outcomes import Outcome
from wf_resources.journal.records import Answer, AttemptRecord

P = ParamSpec("P")
T = TypeVar("T")

_MOST_NOTED = 10_000


class Recorder:
    def __init__(self, journal: Journal, payer: str | None) -> None:
        """`payer` is the pipeline, unless its calls are only estimated."""
        self._journal, self._payer = journal, payer
        self._group: list[Entry] = []
        self._noted: list[Outcome] = []
        self._writing = threading.Lock()
        self._committing: asyncio.Task[None] | None = None
        self._turn = asyncio.Lock()
        self.awaited = 0
        """Calls that are under way, and so may be paid for but not on record."""

    async def commit(self, record: AttemptRecord, outcome: Outcome | None = None) -> None:
        """Returns once the record is safe. Cancelling the caller does not lose it."""
        self._group.append((record, outcome))
        if self._committing is None:
            self._committing = asyncio.create_task(self._commit_group())
        await asyncio.shield(self._committing)

    def note(self, outcome: Outcome) -> None:
        """For an outcome that cost nothing. It goes along with the next commit, since a resume would find it again."""
        self._noted.append(outcome)
        if len(self._noted) >= _MOST_NOTED:
            self.flush()

    def flush(self, entries: Sequence[Entry] = ()) -> None:
        """Call it on any thread."""
        with self._writing:
            noted = self._noted[:]
            if entries or noted:
                self._journal.attempts.add(entries, noted, self._payer)
                del self._noted[: len(noted)]

    async def answers(self, question: str) -> Sequence[Answer]:
        return (await self.aside(self._journal.attempts.answers, [question])).get(question, ())

    async def forget(
        self, question: str, step: str, place: str | None, sample: int, run: str, source: int | None
    ) -> None:
        await self.aside(self._journal.attempts.forget, question, step, place, sample, run, source)

    async def aside(self, work: Callable[P, T], *args: P.args, **options: P.kwargs) -> T:
        """Does a little work on the journal. With SQLite, that takes less time than handing it to a thread."""
        return await asyncio.to_thread(work, *args, **options) if self._journal.is_shared else work(*args, **options)

    @contextlib.contextmanager
    def awaiting_reply(self) -> Iterator[None]:
        self.awaited += 1
        try:
            yield
        finally:
            self.awaited -= 1

    async def _commit_group(self) -> None:
        # The group grows while the one before it is on its way to a server.
        async with self._turn:
            group, self._group, self._committing = self._group, [], None
            await self.aside(self.flush, group)
