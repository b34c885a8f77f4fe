"""What `examples` gain, whether `choose` offers the true partner, and how it scales.

`WF_BENCHMARK_CSV` names a file whose first column has texts, and whose last has their labels. `WF_BENCHMARK_PAIRS`
names two, with a comma between them. Both have `id` and `name`, and the first has its partner's id in `want`.
"""

import csv
import json
import os
import random
import string
from pathlib import Path

from benchmarks.bench import Bench, Findings, Target, within
from benchmarks.folder import Folder
from benchmarks.server import serve
from benchmarks.tickets import require
from wf_resources.likeness import Likeness

_OFFERED = (1, 5, 10)
_LEAST_FOUND = 0.98
_MOST_MB = 1000


def examples(bench: Bench) -> Findings:
    rows = [dict(zip(("text", "want"), (row[0], row[-1]), strict=True)) for row in _read("WF_BENCHMARK_CSV")[0][1:]]
    random.Random(0).shuffle(rows)
    count, known = bench.size(100, quick=5), bench.size(1000, quick=50)
    # The models are downloaded once, as for a user.
    hub = {name: value for name, value in os.environ.items() if name.startswith(("HF_", "SSL_"))}
    folder = bench.folder(**{"HOME": str(Path.home()), "HF_HUB_OFFLINE": "0", **hub})
    folder.write("wf.yaml", "providers: {main: {type: local}}")
    _write(folder, "rows", rows[:count])
    _write(folder, "gold", [{"text": row["text"], "intent": row["want"]} for row in rows[count : count + known]])
    ask = {"prompt": "Which intent is this? {{ item.text }}", "fields": {"intent": sorted({r["want"] for r in rows})}}
    by_letters = {"from": "{{ steps.gold.output }}", "by": "text"}
    ways = {"None": [], "By letters": by_letters, "By letters and meaning": {**by_letters, "embedding": "main"}}
    scores = {}
    for way, shown in ways.items():
        label = {"id": "label", "for_each": "steps.rows.output", **ask, "examples": shown, "merge": True}
        score = [{"id": "score", "score": {"got": "intent", "want": "want"}}, {"id": "keep", "write": "score.json"}]
        folder.write_pipeline("intents", [*_reads("gold", "rows"), label, *score])
        folder.run("wf run intents")
        scores[way] = json.loads((folder.root / "score.json").read_text())
    plain = scores["None"]["accuracy"]
    return Findings(
        f"The default local model on {count} rows, with {known:,} labelled ones",
        ("Examples", "The model", "The nearest example's own label"),
        [(way, f"{s['accuracy']:.0%}", "" if way == "None" else f"{s['nearest']:.0%}") for way, s in scores.items()],
        [
            Target(
                f"`examples`, {way.lower()}",
                "twice the accuracy",
                f"{share:.0%} against {plain:.0%}",
                share >= 2 * plain,
            )
            for way, share in ((way, scores[way]["accuracy"]) for way in list(ways)[1:])
        ],
    )


def candidates(bench: Bench) -> Findings:
    from sklearn.feature_extraction.text import TfidfVectorizer

    ours, theirs = ([dict(zip(head, row, strict=True)) for row in rows] for head, *rows in _read("WF_BENCHMARK_PAIRS"))
    ours, names = [row for row in ours if row["want"]], [row["name"] for row in theirs]
    index, peer = Likeness(names), TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 3)).fit(names)
    cosines = (peer.transform(row["name"] for row in ours) @ peer.transform(names).T).toarray()
    found = {"wf": [index.nearest(row["name"], 10) for row in ours], "scikit-learn's TF-IDF": (-cosines).argsort()}

    def share(way: str, limit: int) -> float:
        pairs = zip(ours, found[way], strict=True)
        return sum(row["want"] in (theirs[at]["id"] for at in near[:limit]) for row, near in pairs) / len(ours)

    return Findings(
        f"The true partner of {len(ours):,} rows, among {len(theirs):,}",
        ("Index", *(f"Among the first {limit}" for limit in _OFFERED)),
        [(way, *(f"{share(way, limit):.1%}" for limit in _OFFERED)) for way in found],
        [
            Target(
                "`choose` offers it", f"{_LEAST_FOUND:.0%}", f"{share('wf', 10):.1%}", share("wf", 10) >= _LEAST_FOUND
            )
        ],
    )


def scale(bench: Bench) -> Findings:
    lines, runs, large = [], {}, bench.size(100_000, quick=2000)
    for count in (large // 10, large):
        names, others = products(count)
        with serve(0) as model:
            folder = bench.folder(model=model)
            _write(folder, "rows", [{"id": number, "name": name} for number, name in enumerate(others)])
            _write(folder, "catalogue", [{"id": number, "name": name} for number, name in enumerate(names)])
            choose = {"from": "{{ steps.catalogue.output }}", "by": "name"}
            ask = {
                "id": "match",
                "for_each": "steps.rows.output",
                "prompt": "Which is {{ item.name }}?",
                "choose": choose,
            }
            folder.write_pipeline("match", [*_reads("catalogue", "rows"), ask])
            runs[count] = run = folder.run("wf run match")
        index, sample = Likeness(names), range(0, count, max(count // 1000, 1))
        found = sum(at in index.nearest(others[at], 10) for at in sample) / len(sample)
        lines.append((f"{count:,}", f"{1000 * run.seconds / count:.2f} ms", f"{run.peak_mb:.0f} MB", f"{found:.1%}"))
    work, each = f"`choose`, {large:,} rows against as many", [1000 * run.seconds / n for n, run in runs.items()]
    return Findings(
        "`choose` on made-up product names, in a whole run",
        ("Rows on each side", "For each row", "Peak memory", "True partner offered"),
        lines,
        [
            Target(work, "under 1 GB", f"{runs[large].peak_mb:.0f} MB", runs[large].peak_mb < _MOST_MB),
            within(work, 3, "the time for a row at a tenth", each[1], each[0], "ms"),
        ],
    )


def products(count: int) -> tuple[list[str], list[str]]:
    """Names of common words and a code, and the same with a word left out, another order and the code respelt."""
    chance = random.Random(0)
    words = ["".join(chance.choices("etaoinshrdlcumpgb", k=chance.randint(3, 9))) for _ in range(3000)]
    weights = [1 / rank for rank in range(1, len(words) + 1)]
    names, others = [], []
    for _ in range(count):
        own, code = chance.choices(words, weights, k=6), "".join(chance.choices(string.ascii_uppercase, k=2))
        number = chance.randrange(1000)
        names.append(f"{' '.join(own)} {code}-{number}")
        others.append(f"{code}{number} {' '.join(chance.sample(own, 5))}".title())
    return names, others


def _read(variable: str) -> list[list[list[str]]]:
    paths = [Path(name) for name in os.environ.get(variable, "").split(",")]
    require(all(path.is_file() for path in paths), f"Set {variable}, as benchmarks/cases/likeness.py says.")
    return [[row for row in csv.reader(path.read_text("utf-8-sig").splitlines(True)) if row] for path in paths]


def _write(folder: Folder, name: str, rows: list[dict[str, str]] | list[dict[str, object]]) -> None:
    folder.write(f"{name}.jsonl", "".join(f"{json.dumps(row)}\n" for row in rows))


def _reads(*names: str) -> list[dict[str, str]]:
    return [{"id": name, "read": f"{name}.jsonl"} for name in names]
