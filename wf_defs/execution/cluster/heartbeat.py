"""A worker's side of a handover."""

import contextlib
import threading
from collections.abc import Iterator

from wf_defs.engine.items.items import Items
from wf_defs.engine.runs.run import Run
from wf_defs.execution.cluster.handovers import BEAT_S, Channel, Report
from wf_resources.errors import StepError, StorageError


class Heartbeat:
    """Reports while the work goes on, and stops it when the sender says so or is gone."""

    def __init__(self, line: Channel, worker: str, node: str) -> None:
        self._line, self._worker, self._node = line, worker, node
        self._run: Run | None = None
        self._watching = threading.Lock()
        self.items: Items | None = None
        """Those of a shard."""
        self.is_orphaned = False
        """Nobody waits for the outcome any more, and another worker may have the step by now."""

    @contextlib.contextmanager
    def reporting(self) -> Iterator[Report]:
        """Gives the last report, to be filled in."""
        over, last = threading.Event(), Report(self._worker, is_last=True)
        beating = threading.Thread(target=self._beat, args=(over,), daemon=True)
        beating.start()
        try:
            yield last
        finally:
            over.set()
            beating.join()
        if not self.is_orphaned:
            self._line.report(last)

    @contextlib.contextmanager
    def watching(self, run: Run) -> Iterator[None]:
        self._run = run
        try:
            yield
        finally:
            with self._watching:
                self._look()
                self._run = None

    def _beat(self, over: threading.Event) -> None:
        while not over.wait(BEAT_S):
            with self._watching:
                self._look()

    def _look(self) -> None:
        run, signal = self._run, None
        # One that is cut off cannot know whether its work is still wanted.
        with contextlib.suppress(StorageError):
            # The coordinator's lock ends with its process, well before its signal would.
            if not self.is_orphaned and (run is None or run.storage.journal.locks.is_held(run.id)):
                self._line.report(self._news(run))
                signal = self._line.signal()
        self.is_orphaned = signal is None
        if run and signal in (None, "cancel"):
            run.canceled.set()
        elif self.items and signal == "halt":
            self.items.stop.set(StepError("Another shard was stopped."))

    def _news(self, run: Run | None) -> Report:
        report = Report(self._worker)
        if run and (progress := run.progress.get(self._node)):
            report.progress = progress.snapshot()
        if run and self.items and (error := self.items.stop.reason):
            report.error = run.services.secrets.mask_text(str(error))
        return report
