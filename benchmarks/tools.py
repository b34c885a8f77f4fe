"""How each tool runs the tickets job."""

import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.folder import Finished, Folder
from benchmarks.server import Model, Traffic
from benchmarks.tickets import IN_FLIGHT, require, require_labels, take_rows, take_text, write_tickets


def _two_files(root: Path) -> tuple[Iterable[Any], str]:
    return take_rows(root / "labelled.jsonl"), take_text(root / "summary.txt")


def _docetl_file(root: Path) -> tuple[Iterable[Any], str]:
    [result] = json.loads(take_text(root / "docetl.json"))
    return [{**row, "id": str(row["id"])} for row in result["summarise_lineage"]], result["summary"]


@dataclass(frozen=True)
class Tool:
    name: str
    environment: str | None
    command: str
    source: str
    """The file that holds the last prompt."""
    resume: str | None = None
    """What goes on after a kill, if not `command`."""
    redo_summary: str | None = None
    """What does the last step alone, where the user has to ask for that."""
    take_results: Callable[[Path], tuple[Iterable[Any], str]] = _two_files


WF = Tool("wf", None, "wf run tickets", "pipelines/tickets.yaml", resume="wf resume")
TUNED_LOOP = Tool("Tuned loop", "openai", "python tuned_loop.py", "tuned_loop.py")
PLAIN_LOOP = Tool("Plain loop", "openai", "python plain_loop.py", "plain_loop.py")
DAGSTER = Tool(
    "Dagster",
    "dagster",
    "dagster asset materialize -f dagster_tickets.py --select *",
    "tuned_loop.py",
    redo_summary="dagster asset materialize -f dagster_tickets.py --select summary",
)
LANGGRAPH = Tool(
    "LangGraph",
    "langgraph",
    "python langgraph_tickets.py",
    "langgraph_tickets.py",
    resume="python langgraph_tickets.py resume",
    redo_summary="python langgraph_tickets.py replay",
)
DOCETL = Tool(
    "DocETL", "docetl", f"docetl run docetl.yaml --max-threads {IN_FLIGHT}", "docetl.yaml", take_results=_docetl_file
)
FRAMEWORKS = (DAGSTER, LANGGRAPH, DOCETL)


class Job:
    """One tool's tickets job, in its folder."""

    def __init__(self, tool: Tool, folder: Folder, model: Model, row_size: int = 200) -> None:
        self.tool, self.folder, self._model, self._row_size = tool, folder, model, row_size
        self._numbers = range(0)

    def new_tickets(self, count: int) -> None:
        """Ones that this folder has not seen, so that no cache holds their answers."""
        self._numbers = range(self._numbers.stop, self._numbers.stop + count)
        write_tickets(self.folder.root, self._numbers, self._row_size)
        self._model.reset()

    def run(self, command: str | None = None) -> tuple[Finished, Traffic]:
        """Runs it to its end, and checks the output."""
        finished = self.folder.run(command or self.tool.command)
        require_labels(*self.tool.take_results(self.folder.root), self._numbers, self._row_size)
        return finished, self._model.traffic()

    def run_new(self, count: int) -> tuple[Finished, Traffic]:
        self.new_tickets(count)
        finished, traffic = self.run()
        require(traffic.paid == count + 1, f"{self.tool.name} made {traffic.paid} calls for {count} rows.")
        require(traffic.peak <= IN_FLIGHT, f"{self.tool.name} had {traffic.peak} calls in flight.")
        return finished, traffic
