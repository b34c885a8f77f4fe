"""The commands that should answer at once, in a large project."""

import shutil
import uuid
from dataclasses import replace
from functools import partial

from benchmarks.bench import Bench, Figures, Findings, within
from benchmarks.folder import PROGRAMS, Folder
from benchmarks.tickets import require, write_tickets
from wf_resources.journal import Journal

_REFERENCE = '`python -c "import dagster"`'


def measure(bench: Bench) -> Findings:
    pipelines, runs = bench.size(100, quick=10), bench.size(1000, quick=100)
    folder = bench.folder()
    write_tickets(folder.root, range(100), 200)
    _add_runs(folder, runs)
    _add_pipelines(folder, pipelines)
    trials = {
        _REFERENCE: partial(_trial, folder, "python -c 'import dagster'", "", 1),
        f"`wf check` on {pipelines} pipelines": partial(_trial, folder, "wf check", f"in {pipelines} pipelines", 1),
        f"`wf runs` with {runs:,} runs": partial(_trial, folder, "wf runs --json", '"succeeded"', runs),
    }
    seconds = {name: whole for name, (whole,) in bench.medians(trials, warm_up=True).items()}
    return Findings(
        "Commands that start no run",
        ("Command", "Whole process"),
        [(name, f"{whole:.2f} s") for name, whole in seconds.items()],
        [
            within(name, 1 / 3, _REFERENCE, whole, seconds[_REFERENCE])
            for name, whole in seconds.items()
            if name != _REFERENCE
        ],
    )


def _add_runs(folder: Folder, count: int) -> None:
    """One real run, and copies of its record."""
    folder.run("wf run reshape")
    journal = Journal(folder.root)
    real = journal.find_run("latest", previews=False)
    for minutes in range(1, count):
        run_id = str(uuid.uuid4())
        journal.begin_leg(replace(real, id=run_id, dagster_run_id=run_id, started=real.started - 60 * minutes))
    journal.close()


def _add_pipelines(folder: Folder, count: int) -> None:
    """Variants of the tickets job. Each has prompts and a shape of its own, so that no cache spares the work."""
    shutil.rmtree(folder.root / "pipelines")
    original = (PROGRAMS / "pipelines/tickets.yaml").read_text()
    for n in range(count):
        variant = original.replace('prompt: "', f'prompt: "Desk {n}. ').replace("other]", f"desk_{n}]")
        folder.write(f"pipelines/desk_{n}.yaml", variant)


def _trial(folder: Folder, command: str, says: str, times: int) -> Figures:
    finished = folder.run(command)
    require(finished.output.count(says) == times, f"`{command}` printed:\n{finished.output[:1000]}")
    return (finished.seconds,)
