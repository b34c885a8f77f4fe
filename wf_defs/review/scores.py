"""What a run's `score` steps found. A step that failed its `expect` has found something too."""

from collections.abc import Iterator
from typing import NamedTuple

from wf_defs.engine.runs.result import FOR_EACH, Result
from wf_resources.errors import StorageError
from wf_resources.scoring import Rules
from wf_resources.values import Json


class Score(NamedTuple):
    step: str
    rules: Rules
    figures: dict[str, Json]


def scores(result: Result) -> Iterator[Score]:
    """In the file's order. A preview's answers are made up, so it has none."""
    for name, record in result.steps.items():
        is_whole = FOR_EACH not in record.key and not record.items and record.status in ("succeeded", "failed")
        if result.run.outline[name]["kind"] == "score" and is_whole and not result.run.preview:
            try:
                last = [{}, *result.attempts(name)][-1]
            except StorageError:
                continue
            match last:
                case {"invocation": {"got": _, "want": _} as rules, "output": {"accuracy": _} as figures}:
                    yield Score(name, Rules(**rules), figures)


def run_line(result: Result) -> dict[str, Json]:
    """What a list of runs says of one, besides its status."""
    usage, score = result.usage(), next(scores(result), None)
    return {
        "trial": any(result.run.options.get(name) is not None for name in ("limit", "sample")),
        "cost_usd": usage.cost_usd and round(usage.cost_usd, 10),
        "unpriced_calls": usage.unpriced_calls,
        "accuracy": score.figures["accuracy"] if score else None,
    }
