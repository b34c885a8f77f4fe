"""What every case is given, and what it gives back."""

import statistics
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from benchmarks.folder import Folder
from benchmarks.server import Model
from benchmarks.tools import Job, Tool

K = TypeVar("K")
Figures = tuple[float, ...]


@dataclass(frozen=True)
class Bench:
    scratch: Path
    repeats: int
    quick: bool

    def size(self, full: int, *, quick: int) -> int:
        return quick if self.quick else full

    def folder(self, environment: str | None = None, model: Model | None = None, **variables: str) -> Folder:
        root = Path(tempfile.mkdtemp(dir=self.scratch))
        return Folder(root, environment, (model.environment() if model else {}) | variables)

    def job(self, tool: Tool, model: Model, row_size: int = 200) -> Job:
        """Warmed up: its bytecode is compiled, and its databases exist."""
        job = Job(tool, self.folder(tool.environment, model), model, row_size)
        job.run_new(2)
        return job

    def medians(self, trials: Mapping[K, Callable[[], Figures]], *, warm_up: bool = False) -> dict[K, Figures]:
        """The median of each figure. The trials take turns, so that a slow spell of the machine is shared."""
        if warm_up:
            for trial in trials.values():
                trial()
        rounds = [{key: trial() for key, trial in trials.items()} for _ in range(self.repeats)]
        return {key: tuple(map(statistics.median, zip(*(each[key] for each in rounds), strict=True))) for key in trials}


@dataclass(frozen=True)
class Target:
    work: str
    target: str
    figure: str
    is_met: bool


def within(work: str, factor: float, of: str, figure: float, reference: float, unit: str = "s") -> Target:
    """The target that `figure` is at most `factor` times `reference`."""
    ratio = figure / reference
    measured = f"{ratio:.2f} ({figure:.2f} {unit} against {reference:.2f} {unit})"
    return Target(work, f"within {factor:.2f} of {of}", measured, 0 < figure <= factor * reference)


@dataclass(frozen=True)
class Findings:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    targets: Sequence[Target]
