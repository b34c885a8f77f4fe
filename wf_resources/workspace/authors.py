"""Which item was at work when a file was written, for workspaces that items share."""

import contextlib
import time
from collections.abc import Iterator
from pathlib import Path


class Authors:
    """`log` gets a line when an item's attempt begins, and one when it ends. It lasts through a run's legs."""

    def __init__(self, log: Path, place: str) -> None:
        self._log, self._place = log, place

    @contextlib.contextmanager
    def at_work(self) -> Iterator[None]:
        self._note("begins")
        try:
            yield
        finally:
            self._note("ends")

    def is_anothers(self, path: Path) -> bool:
        written, working = path.stat().st_ctime_ns, set()
        for line in self._log.read_text().splitlines():
            match line.split(" ", 2):
                case [when, "begins", place] if int(when) <= written:
                    working.add(place)
                case [when, "ends", place] if int(when) <= written:
                    working.discard(place)
        return bool(working) and not any(f"{self._place}/".startswith(f"{place}/") for place in working)

    def _note(self, event: str) -> None:
        with self._log.open("ab", buffering=0) as log:
            log.write(f"{time.time_ns()} {event} {self._place}\n".encode())
