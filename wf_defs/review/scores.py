"""What a run's `score` steps found. A step that failed its `expect` has found something too."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from wf_defs.engine.runs.options import Options
from wf_defs.engine.runs.result import FOR_EACH, Result
from wf_defs.engine.runs.storage import Storage
from wf_resources.errors import StorageError
from wf_resources.journal.records import RunRecord, Usage
from wf_resources.scoring import Rules
from wf_resources.values import Json


class Score(NamedTuple):
    step: str
    rules: Rules
    figures: dict[str, Json]


def scores(result: Result) -> Iterator[Score]:
    """Gives the scores in the file's order. A preview's answers are made up, so it has none."""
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


def run_figures(storage: Storage, runs: Sequence[RunRecord]) -> Iterator[dict[str, Json]]:
    """What a list says of each of these runs, besides its status. Only a score or an estimate needs the run's steps."""
    costs = storage.journal.attempts.costs([run.id for run in runs])
    for run in runs:
        has_score = any(step["kind"] == "score" for step in run.outline.values())
        score = next(scores(Result(storage, run)), None) if has_score else None
        usage = Result(storage, run).usage() if run.preview else costs.get(run.id, Usage())
        yield {
            "trial": Options(**run.options).is_trial,
            "cost_usd": usage.cost_usd and round(usage.cost_usd, 10),
            "unpriced_calls": usage.unpriced_calls,
            "accuracy": score.figures["accuracy"] if score else None,
        }
