"""Shows a run's progress on stderr: a live line for each step on a terminal, plain lines anywhere else."""

import contextlib
import sys
import threading
import time
from collections.abc import Iterator

from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.spinner import Spinner
from rich.table import Table
from rich.text import Text

from wf_defs.cli.printing import printable
from wf_defs.engine.runs.run import Run
from wf_resources.values import Json

_REPORT_EVERY_S = 10
_ENDINGS = {"complete": "done", "error": "failed", "skip": "skipped", "wait": "waiting"}
_MARKS = {"done": ("✓ ", "green"), "failed": ("✗ ", "red"), "skipped": ("- ", "dim"), "waiting": ("? ", "yellow")}


class Display:
    """Listens to a run's events."""

    def __init__(self, *, live: bool) -> None:
        self._live = live
        self._run: Run | None = None
        self._running: dict[str, str] = {}
        """Labels by node key."""
        self._lock = threading.Lock()
        self._stack = contextlib.ExitStack()

    @contextlib.contextmanager
    def showing(self) -> Iterator["Display"]:
        with self._stack:
            if self._live:
                self._console = Console(stderr=True, highlight=False)
                live = Live(console=self._console, get_renderable=self._table, transient=True, refresh_per_second=4)
                self._stack.enter_context(live)
            else:
                over = threading.Event()
                self._stack.callback(over.set)
                threading.Thread(target=self._report_now_and_then, args=(over,), daemon=True).start()
            yield self

    def __call__(self, run: Run, event: Json) -> None:
        self._run = run
        what, key = event["event"].rpartition(":")[2], event["key"]
        if key is None:
            if what == "start":
                kind = "Preview" if run.options.preview else "Resuming run" if event["resumed"] else "Run"
                self._say(f"{kind} {run.id[:8]} of {event['pipeline']}")
            return
        label = event["step"] + (f" (round {event['round']})" if "round" in event else "")
        if what == "start":
            self._running[key] = label
            if not self._live:
                self._say(f"{label}: started")
            return
        self._running.pop(key, None)
        if what == "complete" and (progress := run.progress.get(key)) and progress.replayed:
            self._say(f"{label}: done earlier", "done")
            return
        took = f" in {event['duration_s']:.1f} s" if "duration_s" in event else ""
        self._say("; ".join(filter(None, [f"{label}: {_ENDINGS[what]}{took}", self._state(key)[0]])), _ENDINGS[what])

    def _state(self, key: str) -> tuple[str, str | None]:
        progress = self._run.progress.get(key) if self._run else None
        return (progress.describe(), progress.hold_up) if progress else ("", None)

    def _say(self, line: str, ending: str | None = None) -> None:
        if self._live:
            self._console.print(Text.assemble(_MARKS[ending] if ending else "", printable(line)))
        else:
            # Whoever reads the pipe may be gone, and the run is worth more than its progress.
            with self._lock, contextlib.suppress(OSError):
                print(printable(line), file=sys.stderr, flush=True)

    def _report_now_and_then(self, over: threading.Event) -> None:
        reported: dict[str, tuple[float, bool]] = {}
        while not over.wait(0.5):
            for key, label in list(self._running.items()):
                counts, hold_up = self._state(key)
                last, was_held = reported.setdefault(key, (time.monotonic(), False))
                if (hold_up and not was_held) or time.monotonic() - last >= _REPORT_EVERY_S:
                    reported[key] = time.monotonic(), bool(hold_up)
                    self._say(f"{label}: {'; '.join(filter(None, [counts, hold_up])) or 'still working'}")

    def _table(self) -> Table:
        frames = Spinner("dots").frames
        spinner = Text(frames[int(time.monotonic() * 4) % len(frames)], "cyan")
        table = Table.grid(padding=(0, 1))
        for key, label in list(self._running.items()):
            progress = self._run.progress.get(key) if self._run else None
            bar = ProgressBar(progress.total, progress.done, width=20) if progress and progress.total else ""
            counts, hold_up = self._state(key)
            table.add_row(spinner, Text(label), bar, Text.assemble(counts, (printable(f" {hold_up or ''}"), "yellow")))
        return table
