"""What the project's budget costs in time, and whether runs at once keep to it."""

import subprocess
from functools import partial

from benchmarks.bench import Bench, Figures, Findings, Target, within
from benchmarks.folder import Folder
from benchmarks.server import Model, serve
from benchmarks.tools import WF, Job

_LATENCY_S = 0.1
_RUNS = 4


def measure(bench: Bench) -> Findings:
    count = bench.size(2000, quick=192)
    with serve(_LATENCY_S) as model:
        jobs = {name: bench.job(WF, model) for name in ("No budget", "The project's budget")}
        for job in jobs.values():
            _, _, steps = (job.folder.root / WF.source).read_text().partition("steps:")
            job.folder.write(WF.source, f"steps:{steps}")
        _limit(jobs["The project's budget"].folder, "usd: 1000, calls: 10000000")
        figures = bench.medians({name: partial(_trial, job, count) for name, job in jobs.items()})
        paid = _paid_at_once(bench.folder(model=model), model, count)
    (without,), (held,) = figures.values()
    return Findings(
        f"{count:,} rows, {_LATENCY_S * 1000:.0f} ms a call",
        ("Limit", "First request to last reply"),
        [(name, f"{seconds:.2f} s") for name, (seconds,) in figures.items()],
        [
            within(f"{count:,} calls under the project's budget", 1.05, "the time with none", held, without),
            Target(f"{_RUNS} runs at once, with a limit of {count:,} calls", "no more", f"{paid:,}", paid == count),
        ],
    )


def _trial(job: Job, count: int) -> Figures:
    return (job.run_new(count)[1].row_seconds,)


def _paid_at_once(folder: Folder, model: Model, count: int) -> int:
    _limit(folder, f"calls: {count}")
    for run in range(_RUNS):
        step = {"id": "ask", "for_each": f"range({count})", "prompt": f"Run {run}, row {{{{ item }}}}"}
        folder.write_pipeline(f"run{run}", [step])
    model.reset()
    options = {"cwd": folder.root, "env": folder.variables, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    for process in [subprocess.Popen(["wf", "run", f"run{run}"], **options) for run in range(_RUNS)]:
        process.wait()
    return model.traffic().paid


def _limit(folder: Folder, limits: str) -> None:
    folder.write("wf.yaml", f"{(folder.root / 'wf.yaml').read_text()}budget: {{{limits}, per: month}}\n")
