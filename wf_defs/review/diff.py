"""How a step's answers differ between two runs."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from wf_defs.engine.items.row_names import identity
from wf_defs.review.sheet import RowOutcome, Sheet
from wf_resources.values import Json


class Diff(NamedTuple):
    same: int
    added: int
    removed: int
    changed: list[tuple[int, int]]
    """Each row's index in the first run, and in the second."""


def diff(before: Sheet, after: Sheet) -> Diff:
    """Rows are paired by their `key`, or else by their content, so they may have moved."""
    key = after.run_key or before.run_key
    earlier = {name: index for index, name in enumerate(_names(before, key))}
    pairs = [(earlier[name], index) for index, name in enumerate(_names(after, key)) if name in earlier]
    changed = [(old, new) for old, new in pairs if before.outcomes[old][:2] != after.outcomes[new][:2]]
    return Diff(len(pairs) - len(changed), len(after.items) - len(pairs), len(earlier) - len(pairs), changed)


def told(outcome: RowOutcome) -> Json:
    return {"_error": outcome.error} if outcome.status == "failed" else outcome.answer


def _names(sheet: Sheet, key: str | None) -> Iterator[tuple[str, int]]:
    seen: Counter[str] = Counter()
    for item in sheet.items:
        seen[name := identity(item, key)] += 1
        yield name, seen[name]
