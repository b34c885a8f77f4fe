"""What a step costs: many at once, many in a row, and a single one."""

import re
from collections.abc import Callable
from functools import partial

from benchmarks.bench import Bench, Figures, Findings, within
from benchmarks.folder import Folder
from benchmarks.server import Model, serve
from benchmarks.tickets import require
from benchmarks.tools import DAGSTER, LANGGRAPH, WF, Tool

_STEP_S = 1.0
_CHAINS = {
    WF: "wf run chain --json",
    DAGSTER: "dagster job execute -f dagster_chain.py -j chain",
    LANGGRAPH: "python langgraph_chain.py",
}
_FANS = {WF: "wf run fan --fresh --json", LANGGRAPH: "python langgraph_fan.py"}


def parallel(bench: Bench) -> Findings:
    count = bench.size(20, quick=5)
    with serve(_STEP_S) as model:
        folders = {tool: bench.folder(tool.environment, model, STEPS=str(count)) for tool in _FANS}
        steps = [{"id": f"step_{n}", "needs": [], "prompt": f"Question {n}?"} for n in range(count)]
        folders[WF].write_pipeline("fan", steps)
        trials = {tool: partial(_fan, folders[tool], command, model, count) for tool, command in _FANS.items()}
        figures = bench.medians(trials, warm_up=True)
    work = f"{count} independent steps of {_STEP_S:.0f} s"
    return Findings(
        work,
        ("Tool", "First request to last reply", "Whole process"),
        [(tool.name, f"{calls:.2f} s", f"{whole:.2f} s") for tool, (calls, whole) in figures.items()],
        [within(f"{work}: first request to last reply", 1.5, "the limit", figures[WF][0], _STEP_S)],
    )


def chain(bench: Bench) -> Findings:
    count = bench.size(50, quick=20)
    trials = {(tool, length): _chain(bench, tool, length) for tool in _CHAINS for length in (1, count)}
    seconds = {key: whole for key, (whole,) in bench.medians(trials, warm_up=True).items()}
    step_ms = {tool: 1000 * (seconds[tool, count] - seconds[tool, 1]) / (count - 1) for tool in _CHAINS}
    work = f"A chain of {count} steps"
    return Findings(
        work,
        ("Tool", "1 step", f"{count} steps", "Each further step"),
        [
            (tool.name, f"{seconds[tool, 1]:.2f} s", f"{seconds[tool, count]:.2f} s", f"{step_ms[tool]:.1f} ms")
            for tool in _CHAINS
        ],
        [within(f"{work}: each further step", 1.25, "hand-written Dagster", step_ms[WF], step_ms[DAGSTER], "ms")],
    )


def trivial(bench: Bench) -> Findings:
    trials = {tool: _chain(bench, tool, 1) for tool in (WF, DAGSTER)}
    seconds = {tool: whole for tool, (whole,) in bench.medians(trials, warm_up=True).items()}
    return Findings(
        "One trivial step",
        ("Tool", "Whole process"),
        [(tool.name, f"{whole:.2f} s") for tool, whole in seconds.items()],
        [within("One trivial step: whole process", 1, "`dagster job execute`", seconds[WF], seconds[DAGSTER])],
    )


def _fan(folder: Folder, command: str, model: Model, count: int) -> Figures:
    model.reset()
    finished, traffic = folder.run(command), model.traffic()
    replies = set(re.findall(r"echo: Question \d+", finished.output))
    require(
        traffic.paid == len(replies) == count, f"`{command}` made {traffic.paid} calls, for {len(replies)} replies."
    )
    return traffic.seconds, finished.seconds


def _chain(bench: Bench, tool: Tool, length: int) -> Callable[[], Figures]:
    """A trial of steps that each add 1."""
    folder = bench.folder(tool.environment, STEPS=str(length))
    totals = ["1", *["input + 1"] * (length - 1)]
    templates = [*(f"{{{{ {total} }}}}" for total in totals[:-1]), f"total={{{{ {totals[-1]} }}}}"]
    folder.write_pipeline("chain", [{"id": f"step_{n}", "template": each} for n, each in enumerate(templates)])

    def trial() -> Figures:
        finished = folder.run(_CHAINS[tool])
        require(re.search(rf"total={length}\b", finished.output), f"{tool.name}'s chain did not count to {length}.")
        return (finished.seconds,)

    return trial
