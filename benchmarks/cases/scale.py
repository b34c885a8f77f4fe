"""How wf's time and memory grow with the rows."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path

from benchmarks.bench import Bench, Figures, Findings, Target, within
from benchmarks.folder import Folder
from benchmarks.server import serve
from benchmarks.tickets import require_rows, take_rows, ticket, write_tickets
from benchmarks.tools import WF

_ROW_SIZE = 1000
_MOST_MB = 600
_HEADER = ("Work", "Rows", "Whole process", "Each further row", "Peak memory")


def prompts(bench: Bench) -> Findings:
    *_, large = counts = _counts(bench)
    with serve(latency=0) as model:

        def trial(count: int) -> Figures:
            job = bench.job(WF, model, _ROW_SIZE)
            first, _ = job.run_new(count)
            model.reset()
            again, traffic = job.run()
            return first.seconds, first.peak_mb, again.seconds, again.peak_mb, traffic.paid

        figures = bench.medians({count: partial(trial, count) for count in counts})
    first, again = ({count: each[start : start + 2] for count, each in figures.items()} for start in (0, 2))
    work, rerun = f"{large:,} rows of 1 kB", "The same again, unchanged"
    (seconds, peak_mb), calls = first[large], figures[large][-1]
    return Findings(
        "Rows of 1 kB through a model with no latency",
        _HEADER,
        [*_lines("First run", first), *_lines(rerun, again)],
        [
            _growth(work, first),
            Target(f"{work}: peak memory", f"under {_MOST_MB} MB", f"{peak_mb:.0f} MB", peak_mb < _MOST_MB),
            Target(rerun, "no call", f"{calls:.0f} calls", calls == 0),
            within(rerun, 0.2, "the first run", again[large][0], seconds),
        ],
    )


def data(bench: Bench) -> Findings:
    pipelines = {"read, match, write": ("scan", _check_findings), "read, template, write": ("reshape", _check_titles)}
    folder, counts = bench.folder(), _counts(bench)
    for pipeline in pipelines.values():
        _data_trial(folder, *pipeline, 1)  # A warm-up.
    figures = {
        work: bench.medians({count: partial(_data_trial, folder, *pipeline, count) for count in counts})
        for work, pipeline in pipelines.items()
    }
    return Findings(
        "Rows of 1 kB with no model",
        _HEADER,
        [line for work, each in figures.items() for line in _lines(work, each)],
        [_growth(f"{counts[-1]:,} rows through {work}", each) for work, each in figures.items()],
    )


def _counts(bench: Bench) -> tuple[int, int, int]:
    """The run of one row shows the start-up, which would otherwise flatter the larger size."""
    small = bench.size(10_000, quick=500)
    return 1, small, 10 * small


def _data_trial(folder: Folder, pipeline: str, check: Callable[[Path, range], None], count: int) -> Figures:
    write_tickets(folder.root, range(count), _ROW_SIZE)
    finished = folder.run(f"wf run {pipeline}")
    check(folder.root, range(count))
    return finished.seconds, finished.peak_mb


def _check_findings(root: Path, numbers: range) -> None:
    found = ((each["where"]["row"], each["match"]) for each in take_rows(root / "findings.jsonl"))
    require_rows(found, ((number + 1, f"customer{number}@example.org") for number in numbers))


def _check_titles(root: Path, numbers: range) -> None:
    tickets = (ticket(number, _ROW_SIZE) for number in numbers)
    titles = ({"id": each["id"], "title": each["text"][:20].upper()} for each in tickets)
    require_rows(take_rows(root / "titles.jsonl"), titles)


def _row_us(figures: Mapping[int, Figures], count: int) -> float:
    return 1e6 * (figures[count][0] - figures[1][0]) / (count - 1)


def _lines(work: str, figures: Mapping[int, Figures]) -> Iterator[tuple[str, ...]]:
    for count, (seconds, peak_mb) in figures.items():
        each_row = f"{_row_us(figures, count):.0f} µs" if count > 1 else ""
        yield work, f"{count:,}", f"{seconds:.2f} s", each_row, f"{peak_mb:.0f} MB"


def _growth(work: str, figures: Mapping[int, Figures]) -> Target:
    _, small, large = figures
    return within(
        f"{work}: each row", 1.2, f"that at {small:,}", _row_us(figures, large), _row_us(figures, small), "µs"
    )
