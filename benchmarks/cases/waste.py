"""The calls that each tool pays for in vain when something goes wrong."""

import re
from functools import partial

from benchmarks.bench import Bench, Figures, Findings, Target
from benchmarks.server import Model, serve
from benchmarks.tickets import IN_FLIGHT, require
from benchmarks.tools import FRAMEWORKS, TUNED_LOOP, WF, Job, Tool

_LATENCY_S = 0.1


def measure(bench: Bench) -> Findings:
    count = bench.size(500, quick=200)
    with serve(_LATENCY_S) as model:
        tools = (WF, TUNED_LOOP, *FRAMEWORKS)
        figures = bench.medians({tool: partial(_trial, bench, tool, model, count) for tool in tools})
    twice, edit, typo = figures[WF]
    return Findings(
        f"Calls paid for, in a job of {count:,} rows and a summary",
        ("Tool", "Twice, after `kill -9` halfway", "After an edit of the last prompt", "Before a typo in it shows"),
        [_line(tool, *each) for tool, each in figures.items()],
        [
            Target(
                "Paid twice after `kill -9`", f"the {IN_FLIGHT} in flight at most", f"{twice:g}", twice <= IN_FLIGHT
            ),
            Target("Paid after an edit of the last prompt", "that one call", f"{edit:g}", edit == 1),
            Target("Paid before a typo in the last step shows", "no call", f"{typo:g}", typo == 0),
        ],
    )


def _trial(bench: Bench, tool: Tool, model: Model, count: int) -> Figures:
    # Nothing is timed here, so nothing is warmed up.
    job = Job(tool, bench.folder(tool.environment, model), model)

    job.new_tickets(count)
    killed = job.folder.kill_when(tool.command, lambda: model.traffic().paid >= count // 2)
    require(killed, f"{tool.name} ended before it could be killed.")
    _, after_kill = job.run(tool.resume)

    _edit(job, "Summarise", "Describe")
    model.reset()
    _, after_edit = job.run(tool.redo_summary)
    require(after_edit.paid, f"{tool.name} did not send the edited prompt.")

    _edit(job, r"(?<=row)(\W+)team", r"\1taem")
    job.new_tickets(count)
    failed = job.folder.run(tool.command, fails=True)
    require("taem" in failed.output, f"{tool.name} failed, but not on the typo:\n{failed.output[-3000:]}")
    return after_kill.repeats, after_edit.paid, model.traffic().paid


def _edit(job: Job, pattern: str, replacement: str) -> None:
    text, changes = re.subn(pattern, replacement, (job.folder.root / job.tool.source).read_text())
    require(changes == 1, f"{job.tool.source} holds {pattern} {changes} times, and should hold it once.")
    job.folder.write(job.tool.source, text)


def _line(tool: Tool, twice: float, edit: float, typo: float) -> tuple[str, ...]:
    by_hand = ", if told to run that step alone" if tool.redo_summary else ""
    return tool.name, f"{twice:g}", f"{edit:g}{by_hand}", f"{typo:g}"
