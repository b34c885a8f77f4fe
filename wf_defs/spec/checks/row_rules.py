"""What steps need of the rows that they are given, and the outlines of what they make of them."""

from collections.abc import Iterator

from wf_defs.spec.checks.catalog import Catalog
from wf_defs.spec.checks.outlines import (
    Absent,
    ListOf,
    MappingOf,
    Outline,
    SomeText,
    element_of,
    outline_of_schema,
    overlaid,
)
from wf_defs.spec.checks.prompt_rules import embedding_problems
from wf_defs.spec.config import Store
from wf_defs.spec.loading.validation import unknown
from wf_defs.spec.steps import GroupStep, PromptStep, ScoreStep, Step, WriteStep
from wf_defs.spec.templates import is_template
from wf_defs.spec.templating.data import choices

MERGE_ADVICE = "The step that answers needs `merge: true`, so that its rows keep their own fields."


def score_problems(step: ScoreStep, rows: Outline) -> Iterator[str]:
    if isinstance(rows, MappingOf | SomeText):
        yield f"`score` needs a list of rows, but gets {'text' if isinstance(rows, SomeText) else 'a mapping'}."
    elif isinstance(row := element_of(rows), SomeText):
        yield f"`score` needs rows with fields, but gets texts. {MERGE_ADVICE}"
    else:
        for key, names in (("got", step.score.got), ("want", step.score.want)):
            for problem in filter(None, (_lack_of(row, name) for name in names)):
                yield f"for `{key}`, {problem}" + f" {MERGE_ADVICE}" * (key == "want" and "Did you" not in problem)


def score_outline(step: ScoreStep) -> Outline:
    figures = dict.fromkeys(("count", "correct", "accuracy", "low", "high", "labels"))
    figures |= dict.fromkeys(("corrected", "nearest", "skipped", "precision", "recall", "f1"))
    confusion = MappingOf(dict.fromkeys(("want", "got", "count")), f'a confusion of "{step.id}"')
    return MappingOf({**figures, "confusions": ListOf(confusion), "wrong": ListOf(None)}, f'"{step.id}"')


def _lack_of(row: Outline, name: str) -> str | None:
    if not isinstance(row, MappingOf):
        return None
    fields = {known.casefold(): outline for known, outline in row.fields.items()}
    outer, dot, inner = name.partition(".")
    if name.casefold() in fields:
        return None
    if dot and outer.casefold() in fields:
        return _lack_of(fields[outer.casefold()], inner)
    return unknown("field", name, row.fields) if row.is_closed else None


def nearest_field_problems(step: PromptStep, rows: Outline, item: Outline) -> Iterator[str]:
    """`rows` are those of `from`."""
    assert step.nearest
    if isinstance(rows, MappingOf | SomeText):
        yield f"`from` needs a list of rows, but gives {'text' if isinstance(rows, SomeText) else 'a mapping'}."
    yield from (f"for `by`, {problem}" for name in step.nearest.by if (problem := _lack_of(element_of(rows), name)))
    if isinstance(item, Absent) and not step.choose:
        yield "`examples` with `from` needs a `for_each`: each is shown as the prompt for its row."
    elif step.nearest.like is None and (isinstance(item, Absent) or all(_lack_of(item, n) for n in step.nearest.by)):
        yield 'the item has none of the `by` fields. Say what to compare, such as `like: "{{ item.name }}"`.'


def group_problems(step: GroupStep, rows: Outline, project: Catalog) -> Iterator[str]:
    yield from (problem for _, problem in embedding_problems(step.group.embedding, project, "group"))
    if any(map(is_template, step.group.by)):
        yield "`by` is the name of a field, such as text."
    if isinstance(rows, MappingOf | SomeText):
        yield f"`group` needs a list of rows, but gets {'text' if isinstance(rows, SomeText) else 'a mapping'}."
    elif isinstance(row := element_of(rows), SomeText):
        yield "`group` needs rows with fields, but gets texts. Give the step that makes them `merge: NAME`."
    else:
        names = (name for name in step.group.by if not is_template(name))
        yield from (f"for `by`, {problem}" for name in names if (problem := _lack_of(row, name)))


def group_outline(step: GroupStep, rows: Outline) -> Outline:
    return ListOf(overlaid(element_of(rows), MappingOf({"group": None}, f'a row of "{step.id}"')))


def record_problems(
    name: str, store: Store, data: Outline, *, is_whole: bool = True, has_key: bool = False
) -> Iterator[str]:
    """`is_whole` is false for an update. `has_key`: the step names the record's key apart from its data."""
    record = element_of(data) or data
    if not isinstance(record, MappingOf) or not record.is_closed:
        return
    schema = store.json_schema if isinstance(store.json_schema, dict) else {}
    key = [] if store.singleton else [store.key or "id"]
    needed = dict.fromkeys([*key, *(schema.get("required", ()) if is_whole else ())])
    given = {*record.fields, *(key if has_key else ())}
    kept = outline_of_schema(schema, "")
    if missing := ", ".join(each for each in needed if each not in given):
        yield f'store "{name}" needs fields that the records lack: {missing}. They have: {", ".join(record.fields)}.'
    elif isinstance(kept, MappingOf) and kept.is_closed:
        for field in record.fields:
            if field not in kept.fields:
                yield f'store "{name}" has no field "{field}".{choices(field, kept.fields, "Its fields are")}'


def table_key_problems(step: Step, written: Outline) -> list[str]:
    """Checks the `key` of a `write` to a table, whose input has this outline."""
    row = written.element if isinstance(written, ListOf) else written
    if not (
        isinstance(step, WriteStep) and isinstance(step.write, dict) and isinstance(row, MappingOf) and row.is_closed
    ):
        return []
    names = key if isinstance(key := step.write.get("key", []), list) else [key]
    wrong = (name for name in names if isinstance(name, str) and not is_template(name) and name not in row.fields)
    return [f"for `key`, {unknown('field', name, row.fields)}" for name in wrong]
