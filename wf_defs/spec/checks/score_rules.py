"""What a `score` step needs of its input, and what it gives."""

from collections.abc import Iterator

from wf_defs.spec.checks.outlines import ListOf, MappingOf, Outline, SomeText, element_of
from wf_defs.spec.loading.validation import unknown
from wf_defs.spec.steps.score import ScoreStep

MERGE_ADVICE = "The step that answers needs `merge: true`, so that its rows keep their own fields."


def score_problems(step: ScoreStep, rows: Outline) -> Iterator[str]:
    if isinstance(rows, MappingOf | SomeText):
        yield f"`score` needs a list of rows, but gets {'text' if isinstance(rows, SomeText) else 'a mapping'}."
    elif isinstance(row := element_of(rows), SomeText):
        yield f"`score` needs rows with fields, but gets texts. {MERGE_ADVICE}"
    else:
        for key, names in (("got", step.score.got), ("want", step.score.want)):
            for problem in filter(None, (lack_of(row, name) for name in names)):
                yield f"for `{key}`, {problem}" + f" {MERGE_ADVICE}" * (key == "want" and "Did you" not in problem)


def score_outline(step: ScoreStep) -> Outline:
    figures = dict.fromkeys(("count", "correct", "accuracy", "low", "high", "labels"))
    figures |= dict.fromkeys(("corrected", "nearest", "skipped", "precision", "recall", "f1"))
    confusion = MappingOf(dict.fromkeys(("want", "got", "count")), f'a confusion of "{step.id}"')
    return MappingOf({**figures, "confusions": ListOf(confusion), "wrong": ListOf(None)}, f'"{step.id}"')


def lack_of(row: Outline, name: str) -> str | None:
    if not isinstance(row, MappingOf):
        return None
    fields = {known.casefold(): outline for known, outline in row.fields.items()}
    outer, dot, inner = name.partition(".")
    if name.casefold() in fields:
        return None
    if dot and outer.casefold() in fields:
        return lack_of(fields[outer.casefold()], inner)
    return unknown("field", name, row.fields) if row.is_closed else None
