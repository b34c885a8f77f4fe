"""What a first run and a rerun with one row changed cost, beside the last release."""

from functools import partial
from pathlib import Path

from benchmarks.bench import Bench, Figures, Findings, within
from benchmarks.earlier import EARLIER, unpack_earlier
from benchmarks.server import serve
from benchmarks.tickets import require, write_tickets

_ROW_SIZE = 300


def measure(bench: Bench) -> Findings:
    many, few = bench.size(100_000, quick=2000), bench.size(2000, quick=100)
    unpack_earlier(earlier := bench.scratch / "earlier")
    releases = {EARLIER: {"PYTHONPATH": str(earlier)}, "wf": {}}

    def trial(release: str, count: int, latency: float) -> Figures:
        with serve(latency=latency) as model:
            folder = bench.folder(model=model, **releases[release])
            write_tickets(folder.root, range(count), _ROW_SIZE)
            first = folder.run("wf run label")
            stored, size = _stored_mb(folder.root), (folder.root / "tickets.csv").stat().st_size / 1e6
            write_tickets(folder.root, [count if n == count // 2 else n for n in range(count)], _ROW_SIZE)
            model.reset()
            again = folder.run("wf run label")
            require(model.traffic().paid == 1, f"{release} paid for {model.traffic().paid} calls, for one new row.")
        return (
            first.seconds,
            first.cpu_seconds,
            first.peak_mb,
            again.cpu_seconds,
            _stored_mb(folder.root) - stored,
            size,
        )

    long = bench.medians({release: partial(trial, release, many, 0) for release in releases})
    short = bench.medians({release: partial(trial, release, few, 0.05) for release in releases})
    (_, cpu, peak, again, stored, size), (_, old_cpu, old_peak, *_) = long["wf"], long[EARLIER]
    first, rerun = f"A first run of {many:,} rows", "A rerun with one row changed"
    return Findings(
        f"{many:,} rows, in a file of {size:.0f} MB",
        ("Release", "First run: CPU", "Peak memory", "One row changed: CPU", "It stores", f"{few:,} calls"),
        [
            (
                name,
                f"{each[1]:.1f} s",
                f"{each[2]:.0f} MB",
                f"{each[3]:.1f} s",
                f"{each[4]:.1f} MB",
                f"{short[name][0]:.2f} s",
            )
            for name, each in long.items()
        ],
        [
            within(f"{first}: CPU", 1, EARLIER, cpu, old_cpu),
            within(f"{first}: memory", 1, EARLIER, peak, old_peak, "MB"),
            within(f"{few:,} calls", 1, EARLIER, short["wf"][0], short[EARLIER][0]),
            within(f"{rerun}: CPU", 0.15, "the first run", again, cpu),
            within(f"{rerun}: storage", 0.5, "the input", stored, size, "MB"),
        ],
    )


def _stored_mb(root: Path) -> float:
    """A file with several names counts once."""
    return sum({each.st_ino: each.st_size for each in map(Path.stat, (root / ".wf").rglob("*"))}.values()) / 1e6
