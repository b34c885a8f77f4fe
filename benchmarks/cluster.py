"""One worker against two, on real PostgreSQL and Redis. Prints the figures as Markdown."""

import argparse
import contextlib
import os
import statistics
import tempfile
from pathlib import Path
from typing import NamedTuple

from tests.support.chat_server import ChatServer
from tests.support.project import Folder, wait_for
from tests.support.servers import postgres, redis_server

WORKERS = (0, 1, 2)
FUNCTION = "def crunch(number):\n    return sum(n * n for n in range(300_000)) + number\n"


class Case(NamedTuple):
    title: str
    items: int
    step: str
    latency: float = 0.0


CASES = (
    Case("prompts, 100 ms a call, 64 in flight", 2000, 'prompt: "Row {{ item }}"', latency=0.1),
    Case("prompts, answered at once", 5000, 'prompt: "Row {{ item }}"'),
    Case("calls of a Python function that computes", 300, 'python: "work:crunch", concurrency: 4'),
)


def measure(folder: Folder, server: ChatServer, case: Case, items: int) -> float:
    """The step's duration, from the moment it is due until its artifact is stored."""
    folder.pipeline(f'steps: [{{id: work, for_each: "range({items}) | list", {case.step}}}]')
    server.latency, paid = case.latency, server.tally.paid
    result = folder.run("--fresh")
    calls = items if "prompt" in case.step else 0
    if len(result["output"]) != items or server.tally.paid - paid != calls or server.peak > 64:
        raise SystemExit(f"{case.title}: the result is wrong, a call was repeated, or the limit was passed.")
    return float(result["steps"]["work"]["duration_s"])


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.cluster", description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a tenth of the sizes, once each")
    options = parser.parse_args()
    repeats, divisor = (1, 10) if options.quick else (3, 1)
    with contextlib.ExitStack() as stack:
        root = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="wf-benchmark-")), "project")
        server = stack.enter_context(ChatServer(keeps_calls=False))
        database, redis = stack.enter_context(postgres())(), stack.enter_context(redis_server())
        folder = stack.enter_context(contextlib.closing(Folder(root)))
        provider = {"type": "openai", "base_url": server.url, "api_key": server.key, "model": "m", "concurrency": 64}
        folder.configure(providers={"main": provider}, storage={"database": database, "queue": "${QUEUE:-}"})
        folder.write("work.py", FUNCTION)
        # Each number of workers has a queue of its own, so that their runs can take turns.
        queues = {count: f"{redis.removesuffix('0')}{count}" if count else "" for count in WORKERS}
        for count, queue in queues.items():
            folder.env["QUEUE"] = queue
            for worker in [folder.start("wf", "worker") for _ in range(count)]:
                wait_for(lambda log=worker.log: "is ready" in log.read_text())

        print(
            f"Seconds for the step, median of {repeats}. Everything shares one machine with {os.cpu_count()} cores.\n"
        )
        print("| Work | No worker | One worker | Two workers |\n|---|---|---|---|")
        for case in CASES:
            items = case.items // divisor
            seconds: dict[int, list[float]] = {count: [] for count in WORKERS}
            for count in WORKERS * repeats:
                folder.env["QUEUE"] = queues[count]
                seconds[count].append(measure(folder, server, case, items))
            medians = " | ".join(f"{statistics.median(each):.1f}" for each in seconds.values())
            print(f"| {items:,} {case.title} | {medians} |", flush=True)


if __name__ == "__main__":
    main()
