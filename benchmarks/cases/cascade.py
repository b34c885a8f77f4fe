"""How few rows a cascade asks about, and whether its guarantee holds. Labels stand in for the model.

`WF_BENCHMARK_CSV` names a file whose first column has texts, and whose last has their labels.
"""

import asyncio
import csv
import json
import math
import os
import statistics
import time
from pathlib import Path

import numpy as np

from benchmarks.bench import Bench, Findings, Target
from benchmarks.synthetic import KINDS, run_cascade, synthetic
from benchmarks.tickets import require
from wf_defs.engine.calls.caller import StepObserver
from wf_defs.engine.steps.progress import Progress
from wf_defs.steps.data.embedding import local_provider
from wf_resources.learning.arrays import Array
from wf_resources.learning.cascade import Goal
from wf_resources.providers.embedder import Embedder
from wf_resources.secrets import Secrets
from wf_resources.values import pieces

_GOAL = Goal(agree=0.95, confidence=0.95)
_MOST_ASKED = 0.2
_ROWS_A_CPU_SECOND = 150
_DOCETL = "DocETL's way: 200 random rows teach, then `bargain`"
_TEACHING = (200, 500, 1000, 2000, 3000)


def measure(bench: Bench) -> Findings:
    named = os.environ.get("WF_BENCHMARK_CSV", "")
    require(Path(named).is_file(), "Set WF_BENCHMARK_CSV to a CSV file with texts first and labels last.")
    with Path(named).open(newline="", encoding="utf-8-sig") as file:
        rows = [row for row in csv.reader(file) if row][1:]
    rows = rows[:: max(len(rows) // 1000, 1)] if bench.quick else rows
    labels = np.unique([row[-1] for row in rows], return_inverse=True)[1]
    vectors, rate = asyncio.run(_embed([row[0] for row in rows], bench.scratch))
    seeds = range(bench.size(5, quick=1))
    trials = {
        name: [run_cascade(vectors, labels, goal, seed)[:2] for seed in seeds]
        for name, goal in {"wf": _GOAL, "wf, in few rounds for `batch`": Goal(0.95, 0.95, is_slow=True)}.items()
    }
    folder = bench.folder("bargain", OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1")
    np.savez(folder.root / "rows.npz", vectors=vectors, labels=labels)
    sizes = [size for size in _TEACHING if size < len(rows)]
    peers = json.loads(
        folder.run(f"python bargain_rows.py {len(seeds)} {' '.join(map(str, sizes))}").output.splitlines()[-1]
    )
    trials[_DOCETL] = peers.pop("docetl")
    best = min(peers, key=lambda size: statistics.mean(asked for asked, _ in peers[size]))
    tuned = f"`bargain`, with its best of {len(sizes)} numbers of random rows to teach ({int(best):,})"
    trials[tuned] = peers[best]
    asked = {name: statistics.mean(share for share, _ in each) for name, each in trials.items()}
    work, ours = f"A cascade on {Path(named).name}", asked["wf"]
    return Findings(
        f"{len(rows):,} rows of {Path(named).name} at 95% agreement, its labels standing in for the model",
        ("Way", f"Rows asked, mean of {len(seeds)} seeds", "Most", "Least agreement"),
        [
            (name, f"{asked[name]:.1%}", f"{max(a for a, _ in each):.1%}", f"{min(a for _, a in each):.1%}")
            for name, each in trials.items()
        ],
        [
            Target(work, f"at most {_MOST_ASKED:.0%} asked", f"{ours:.1%}", ours <= _MOST_ASKED),
            *(
                Target(work, f"fewer than {peer}", f"{ours:.1%} against {asked[name]:.1%}", ours < asked[name])
                for peer, name in (("DocETL's way", _DOCETL), ("`bargain`", tuned))
            ),
            Target("Embedding", f"{_ROWS_A_CPU_SECOND} rows a CPU second", f"{rate:.0f}", rate >= _ROWS_A_CPU_SECOND),
        ],
    )


def guarantee(bench: Bench) -> Findings:
    seeds, lines, targets = bench.size(200, quick=10), [], []
    allowed = math.floor(round(seeds * (1 - _GOAL.confidence), 6))
    for kind in KINDS:
        asked, agreed, _ = zip(
            *(run_cascade(*synthetic(kind, seed), _GOAL, seed) for seed in range(seeds)), strict=True
        )
        short = sum(share < _GOAL.agree for share in agreed)
        lines.append(
            (kind, f"{statistics.mean(asked):.1%}", f"{statistics.mean(agreed):.1%}", f"{min(agreed):.1%}", str(short))
        )
        targets.append(
            Target(f"The guarantee, {kind} data", f"short at most {allowed} times", str(short), short <= allowed)
        )
    header = ("Data", "Rows asked", "Mean agreement", "Least", "Times short")
    return Findings(f"95% agreement with 95% confidence, over {seeds} seeds", header, lines, targets)


async def _embed(texts: list[str], folder: Path) -> tuple[Array, float]:
    """And how many it does in a CPU second, once the model is loaded."""
    embedder, observer = Embedder(local_provider(folder, Secrets(folder)), None), StepObserver(Progress(str))
    try:
        await embedder.vectors(texts[:100], observer, "the benchmark")
        began = time.process_time()
        parts = [await embedder.vectors(part, observer, "the benchmark") for part in pieces(texts, 256)]
        rate = len(texts) / (time.process_time() - began)
    finally:
        await embedder.provider.close()
    # As they are kept.
    return np.vstack(parts).astype(np.float16).astype(np.float32), rate
