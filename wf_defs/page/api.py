"""What the served page can ask and do. Each method takes the request's fields and gives JSON."""

import subprocess
import sys
import tempfile
import threading
import time
from collections import OrderedDict
from collections.abc import Mapping
from pathlib import Path

from wf_defs.engine.runs.result import Result
from wf_defs.engine.runs.storage import Storage
from wf_defs.page.conversation import conversation
from wf_defs.page.pictures import data_url
from wf_defs.page.run import RunView
from wf_defs.page.table import Table
from wf_defs.review import comparisons
from wf_defs.review.correcting import Corrector
from wf_defs.review.sheet import Sheet
from wf_resources.errors import UsageError
from wf_resources.values import Json

Asked = Mapping[str, Json]

READS = ("runs", "run", "overview", "step", "rows", "tally", "row", "changes", "file")
CHANGES = ("correct", "approve")
_PAGE = 100
_CELL = 400
_RUNS_LISTED = 200
_VIEWS_KEPT = 3
_FRESH_S = 0.7
"""How long one look at a running run serves all the requests that a page makes at once."""


class Api:
    def __init__(self, root: Path, storage: Storage) -> None:
        self._root, self._storage, self._journal = root, storage, storage.journal
        self._views: OrderedDict[str, tuple[float, RunView]] = OrderedDict()
        self._lines: dict[tuple[str, str, float], dict[str, Json]] = {}
        self._viewing, self._changing = threading.Lock(), threading.Lock()

    def runs(self, asked: Asked) -> Json:
        listed, lines = self._journal.runs(), {}
        for run in listed[:_RUNS_LISTED]:
            state = run["run_id"], run["status"], run["duration_s"]
            known = None if run["status"] == "running" else self._lines.get(state)
            lines[state] = known or self._line(run["run_id"])
        self._lines = lines
        return {
            "project": self._root.name,
            "runs": list(lines.values()),
            "older": len(listed) - len(lines),
            "comparisons": comparisons.described(self._root, {run["run_id"] for run in listed}),
        }

    def run(self, asked: Asked) -> Json:
        return self._view(asked["run"]).summary

    def overview(self, asked: Asked) -> Json:
        return self._view(asked["run"]).overview

    def step(self, asked: Asked) -> Json:
        return self._view(asked["run"]).step(asked["step"])

    def rows(self, asked: Asked) -> Json:
        return self._table(asked).page(asked, _PAGE, _CELL)

    def tally(self, asked: Asked) -> Json:
        return self._table(asked).tally(asked)

    def row(self, asked: Asked) -> Json:
        table = self._table(asked)
        index = _index(table.sheet, asked)
        return {
            "columns": table.columns(),
            "row": next(table.rows(range(index, index + 1))),
            "talk": conversation(table.sheet.result, asked["step"], index),
            "allowed": table.allowed(index),
        }

    def changes(self, asked: Asked) -> Json:
        start = max(int(asked.get("from") or 0), 0)
        return self._view(asked["run"]).changes(asked["step"], self._view(asked["against"]), start, _PAGE)

    def file(self, asked: Asked) -> Json:
        return data_url(self._storage.artifacts, asked["sha256"])

    def correct(self, asked: Asked) -> Json:
        """With no `fields` it drops the row's correction, and with none in them it confirms the answer.

        Gives the other rows that this changes too.
        """
        with self._changing:
            # The file may have changed since the rows were read.
            sheet = Sheet(self._root, self._view(asked["run"]).result, asked["step"])
            shown = self._table(asked).sheet
            sheet.items, sheet.outcomes, index = shown.items, shown.outcomes, _index(shown, asked)
            corrector = Corrector(sheet)
            if (fields := asked.get("fields")) is None:
                return corrector.keep({}, [index])
            base = sheet.present_answer(index)
            if base is None and not (fields or sheet.outcomes[index].status == "succeeded"):
                raise UsageError("This row has no answer to confirm. Give it one.")
            return corrector.keep({index: corrector.answer(index, dict(fields), base)})

    def approve(self, asked: Asked) -> Json:
        """The run goes on in a process of its own, which outlives the server."""
        with self._changing, tempfile.TemporaryFile() as log:
            run = self._journal.run(asked["run"])
            if (run.leg, run.status) != (asked["leg"], "waiting"):
                raise UsageError("The run has gone on since this question was shown. Look at it again.")
            flags = [f"--step={asked['step']}", f"--note={asked['note']}"]
            flags += [] if asked["item"] is None else [f"--item={asked['item']}"]
            flags += [] if asked["yes"] is True else ["--reject"]
            command = [sys.executable, "-P", "-m", "wf_defs.cli", "approve", run.id, *flags]
            process = subprocess.Popen(
                command, cwd=self._root, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True
            )
            threading.Thread(target=process.wait, daemon=True).start()
            while process.poll() is None and self._journal.run(run.id).leg == run.leg:
                time.sleep(0.1)
            if self._journal.run(run.id).leg == run.leg:
                log.seek(0)
                raise UsageError(log.read().decode(errors="replace").strip()[-2000:] or "`wf approve` has failed.")
        return None

    def _line(self, run_id: str) -> dict[str, Json]:
        """Listing the runs must not push out the one that is open."""
        if run_id in self._views:
            return self._view(run_id).line
        return RunView(self._root, Result(self._storage, self._journal.run(run_id))).line

    def _table(self, asked: Asked) -> Table:
        table = self._view(asked["run"]).table(asked["step"])
        table.read_corrections()
        return table

    def _view(self, name: str) -> RunView:
        with self._viewing:
            run = self._journal.find_run(name, previews=True)
            made, view = self._views.pop(run.id, (0.0, None))
            is_same = view and (view.result.run.leg, view.result.run.status) == (run.leg, run.status)
            if not view or not is_same or (run.status == "running" and time.monotonic() - made > _FRESH_S):
                view, made = RunView(self._root, Result(self._storage, run)), time.monotonic()
            self._views[run.id] = made, view
            while len(self._views) > _VIEWS_KEPT:
                self._views.popitem(last=False)
            return view


def _index(sheet: Sheet, asked: Asked) -> int:
    if not 0 <= (index := int(asked["item"])) < len(sheet.items):
        raise UsageError(f"There is no item {index}.")
    return index
