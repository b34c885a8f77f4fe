"""`group` on many rows, in a whole run. Their vectors are made up and put on record first, so that no model runs."""

import contextlib
import json

import numpy as np

from benchmarks.bench import Bench, Findings, Target
from benchmarks.tickets import require
from wf_defs.steps.data.embedding import local_provider
from wf_resources.learning.arrays import Array, in_parts
from wf_resources.learning.kept import KeptVectors, name_of
from wf_resources.providers.embedder import Embedder
from wf_resources.secrets import Secrets

_DIMENSIONS, _THEMES = 384, 50
_REPEAT_EVERY = 8
_MOST_MB = 1000


def measure(bench: Bench) -> Findings:
    count, folder, chance = (
        bench.size(100_000, quick=5000),
        bench.folder(OPENBLAS_NUM_THREADS="1"),
        np.random.default_rng(0),
    )
    model = Embedder(local_provider(folder.root, Secrets(folder.root)), None).identity()
    centres, themes = chance.normal(size=(_THEMES, _DIMENSIONS)), chance.integers(_THEMES, size=count)
    firsts = np.arange(count) - (np.arange(count) % _REPEAT_EVERY == 1)
    with contextlib.closing(KeptVectors(folder.root)) as kept:
        for rows in in_parts(np.arange(count)):
            own = (centres[themes[rows]] + chance.normal(size=(len(rows), _DIMENSIONS)))[firsts[rows] - rows[0]]
            own += 0.2 * chance.normal(size=own.shape)
            kept.add([name_of(model, _text(row)) for row in rows], own / np.linalg.norm(own, axis=1, keepdims=True))
    folder.write("wf.yaml", "{}")
    folder.write("rows.jsonl", "".join(f"{json.dumps({'text': _text(row)})}\n" for row in range(count)))
    lines, targets = [], []
    for way, how in {"Near repeats": {"similar": 0.9}, "Themes": {"count": _THEMES}}.items():
        steps = [{"read": "rows.jsonl"}, {"group": {"by": "text", **how}}, {"write": "groups.jsonl"}]
        folder.write_pipeline("groups", [{"id": f"s{number}", **step} for number, step in enumerate(steps)])
        run = folder.run("wf run groups")
        with (folder.root / "groups.jsonl").open() as file:
            groups = np.array([json.loads(line)["group"] for line in file])
        right = np.mean(groups == firsts) if "similar" in how else _purity(groups, themes[firsts])
        require(right > 0.9, f"Only {right:.1%} of the rows are in the right group.")
        lines.append((way, f"{len(set(groups)):,}", f"{right:.1%}", f"{run.seconds:.0f} s", f"{run.peak_mb:.0f} MB"))
        targets.append(
            Target(f"{way} in {count:,} rows", "under 1 GB", f"{run.peak_mb:.0f} MB", run.peak_mb < _MOST_MB)
        )
    header = ("Way", "Groups", "Rows in the right one", "Whole process", "Peak memory")
    return Findings(f"`group` on {count:,} rows with made-up vectors, which are kept already", header, lines, targets)


def _text(row: int) -> str:
    return f"Ticket {row}: {'something is the matter. ' * 8}".strip()


def _purity(groups: Array, themes: Array) -> float:
    """The share of rows that have their group's commonest theme."""
    return float(sum(np.bincount(themes[groups == group]).max() for group in np.unique(groups)) / len(groups))
