"""Measures wf beside its peers, and prints the figures as Markdown."""

import argparse
import os
import pkgutil
import platform
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from benchmarks.bench import Bench, Findings
from benchmarks.tickets import WrongResult


class Case(NamedTuple):
    measure: str
    """`module:function` in `benchmarks.cases`. It takes a Bench, and gives Findings."""
    repeats: int
    by_default: bool = True


CASES = {
    "rows": Case("rows:measure", repeats=3),
    "blocks": Case("blocks:measure", repeats=3),
    "parallel": Case("steps:parallel", repeats=3),
    "chain": Case("steps:chain", repeats=3),
    "trivial": Case("steps:trivial", repeats=5),
    "scale": Case("scale:prompts", repeats=1),
    "reruns": Case("reruns:measure", repeats=1),
    "million": Case("million:measure", repeats=1),
    "data": Case("scale:data", repeats=1),
    "documents": Case("documents:measure", repeats=1),
    "cascade": Case("cascade:measure", repeats=1, by_default=False),
    "guarantee": Case("cascade:guarantee", repeats=1, by_default=False),
    "group": Case("group:measure", repeats=1),
    "examples": Case("likeness:examples", repeats=1, by_default=False),
    "candidates": Case("likeness:candidates", repeats=1, by_default=False),
    "choose": Case("likeness:scale", repeats=1),
    "page": Case("page:measure", repeats=1),
    "commands": Case("commands:measure", repeats=7),
    "network": Case("network:measure", repeats=21),
    "budget": Case("budget:measure", repeats=3),
    "waste": Case("waste:measure", repeats=1),
    "chaos": Case("chaos:measure", repeats=1, by_default=False),
}


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    usual = "all but " + ", ".join(name for name, case in CASES.items() if not case.by_default)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"{', '.join(CASES)} (default: {usual})")
    parser.add_argument("--quick", action="store_true", help="small sizes, once each: shows only that all works")
    parser.add_argument("--repeats", type=int, metavar="N", help="runs behind each median (default: the case's own)")
    options = parser.parse_args()
    if unknown := [name for name in options.cases if name not in CASES]:
        parser.error(f"there is no case {unknown[0]}. The cases are: {', '.join(CASES)}")
    if options.repeats is not None and options.repeats < 1:
        parser.error("--repeats must be at least 1")

    print(f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}.")
    if options.quick:
        print("These are the small sizes of `--quick`, and the targets are set for the full ones.")
    names = options.cases or [name for name, case in CASES.items() if case.by_default]
    results = [_run(name, options.repeats, options.quick) for name in names]
    targets = [target for findings in results if findings for target in findings.targets]
    lines = [(each.work, each.target, each.figure, "met" if each.is_met else "**missed**") for each in targets]
    _print_table("Targets", ("Work", "Target", "wf", "Result"), lines)
    return 0 if all(results) else 1


def _run(name: str, repeats: int | None, quick: bool) -> Findings | None:
    case, began = CASES[name], time.monotonic()
    repeats = repeats or (1 if quick else case.repeats)
    with tempfile.TemporaryDirectory(prefix="wf-benchmark-") as scratch:
        try:
            findings = pkgutil.resolve_name(f"benchmarks.cases.{case.measure}")(Bench(Path(scratch), repeats, quick))
        except WrongResult as error:
            print(f"{name} has no figures. {error}", file=sys.stderr)
            return None
    basis = f"median of {repeats}" if repeats > 1 else "one run"
    _print_table(f"{findings.title} (`{name}`, {basis})", findings.header, findings.rows)
    print(f"{name} took {time.monotonic() - began:.0f} s", file=sys.stderr)
    return findings


def _print_table(title: str, header: Sequence[str], lines: Sequence[Sequence[str]]) -> None:
    head, *body = (f"| {' | '.join(cells)} |" for cells in (header, *lines))
    print(f"\n### {title}\n", head, "|---" * len(header) + "|", *body, sep="\n", flush=True)


if __name__ == "__main__":
    sys.exit(main())
