"""What the closed network adds to the start of a confined command."""

import asyncio
import os
import time
from dataclasses import replace
from functools import partial

from benchmarks.bench import Bench, Figures, Findings, Target
from wf_resources.secrets import Secrets
from wf_resources.workspace.guard import Access, Claimant, Guard
from wf_resources.workspace.process import Command, Process
from wf_resources.workspace.sandbox.rules import Needs, sandbox_for

_MOST_ADDED_MS = 100


def measure(bench: Bench) -> Findings:
    closed = Guard(bench.scratch, {}).admit(Claimant("run", "p", "a", None, str, print), "run", [], sandboxed=True)
    accesses = {"open": replace(closed, hosts=None), "closed": closed}
    trials = {name: partial(_trial, access) for name, access in accesses.items()}
    times = {name: whole for name, (whole,) in bench.medians(trials, warm_up=True).items()}
    added = times["closed"] - times["open"]
    return Findings(
        "A confined `true`, from start to end",
        ("Network", "Time"),
        [(name, f"{whole:.0f} ms") for name, whole in times.items()],
        [Target("The closed network", f"adds under {_MOST_ADDED_MS} ms", f"{added:.0f} ms", added < _MOST_ADDED_MS)],
    )


def _trial(access: Access) -> Figures:
    async def run() -> None:
        environment = {"PATH": os.defpath}
        async with sandbox_for(access, Needs("true"), environment) as sandbox:
            process = Process(
                Command(["true"], access.folder, environment, "", None, sandbox), Secrets(access.project), 1000
            )
            await process.run()
        process.check_status()

    began = time.perf_counter()
    asyncio.run(run())
    return ((time.perf_counter() - began) * 1000,)
