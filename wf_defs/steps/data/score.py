"""The `score` step."""

import asyncio
from collections.abc import Sequence
from functools import cache

from wf_defs.spec.checks.row_rules import MERGE_ADVICE
from wf_defs.spec.merging import has_failed
from wf_defs.spec.shapes.typed import allows_null, resolved
from wf_defs.spec.steps import PromptStep, ScoreStep, Step
from wf_defs.spec.templating.data import choices, kind_of
from wf_defs.spec.templating.placeholder import Placeholder
from wf_defs.steps.base import Attempt, Scope, StepRunner
from wf_resources.errors import ItemError
from wf_resources.scoring import Mark, Rules, Tally, fields_of, has_field, spelling
from wf_resources.values import Json, LongList


class ScoreRunner(StepRunner[ScoreStep]):
    """Compares fields of its input's rows, in one pass."""

    runs_in_preview = True
    streams = True

    def prepare(self, scope: Scope) -> Json:
        # The engine gives a score the model's own answers, and says for how many rows people have given others.
        task = {"rules": self.step.score.model_dump(), "rows": self.input(scope)}
        return task | {name: scope[name] for name in ("corrected", "nearest")}

    async def run(self, task: Json, attempt: Attempt) -> Json:
        # With it, a run's rows can be marked right or wrong when the pipeline has changed or gone.
        attempt.invocation = task["rules"]
        if isinstance(rows := task["rows"], Placeholder):
            return rows
        if not isinstance(rows, list | LongList):
            raise ItemError(f"`score` needs a list of rows, but gets {kind_of(rows)}.")
        rules = Rules(**task["rules"])
        score = await asyncio.to_thread(_score, rows, rules, self._may_be_null(rules))
        if not score["count"]:
            self.context.observer.warn(f'No row has a value in "{rules.want[0]}", so there is no accuracy.')
        nearest = task["nearest"] and (await asyncio.to_thread(_score, task["nearest"], rules))["accuracy"]
        if nearest and nearest > score["accuracy"]:
            self.context.observer.warn(
                f"The answer of each row's nearest example is right more often than the model's: {nearest:.0%} "
                f"against {score['accuracy']:.0%}. Try a stronger model."
            )
        return {**score, "corrected": task["corrected"], "nearest": nearest}

    def _may_be_null(self, rules: Rules) -> list[str]:
        """The wanted fields for which a blank may mean that null is right."""
        pairs = zip(rules.got, rules.want, strict=True) if rules.blank is None else ()
        return [want for got, want in pairs if any(_allows_null(step, got) for step in self.context.earlier)]


def _allows_null(step: Step, field: str) -> bool:
    path, schema = field.casefold().split("."), step.json_schema or {}
    if isinstance(step.merge, str) and path.pop(0) != step.merge.casefold():
        return False
    if isinstance(step, PromptStep) and step.choose:
        return bool(step.merge) or step.for_each is None
    part = schema
    for name in path:
        if allows_null(part):
            break
        part = resolved({key.casefold(): each for key, each in part.get("properties", {}).items()}.get(name), schema)
    return allows_null(part)


def _has_any(row: Json, names: Sequence[str]) -> bool:
    return any(has_field(row, name) for name in names)


def _score(rows: Sequence[Json], rules: Rules, may_be_null: Sequence[str] = ()) -> dict[str, Json]:
    tally, unseen, example, unclear = Tally(), [*rules.got, *rules.want], None, None
    # A failed row passes by a step that names both fields. One whose labelling failed still has its `got`.
    all_have_wants = cache(lambda: all(_has_any(row, rules.want) for row in rows if row and not has_failed(row)))
    for index, row in enumerate(rows):
        if row is None or (has_failed(row) and not _has_any(row, [*rules.got, *rules.want]) and all_have_wants()):
            tally.add(index, Mark(False))  # It failed and left nothing, not even what was wanted.
        elif not isinstance(row, dict):
            raise ItemError(f"`score` needs rows with fields, but row {index} is {kind_of(row)}. {MERGE_ADVICE}")
        else:
            tally.add(index, rules.of_row(row))
            example = example if row.get("_error") else row
            if may_be_null and unclear is None and not all(map(spelling, fields_of(row, may_be_null))):
                unclear = index
        if unseen:
            unseen = [name for name in unseen if not has_field(row, name)]
    if unseen and example is not None:
        advice = f" {MERGE_ADVICE}" * (unseen[0] in rules.want)
        raise ItemError(f'No row has a field "{unseen[0]}".{choices(unseen[0], example, "The fields are")}{advice}')
    if unclear is not None:
        raise ItemError(
            f"Row {unclear} has a blank `want`, and the answer may be null. Add `blank: none` to `score` if null is "
            "right there, or `blank: skip` if the row has no label."
        )
    return tally.result()
