"""Takes what people type as a row's answer, holds it to the step's shape, and keeps it for later runs."""

import time
from collections.abc import Collection, Mapping
from functools import cached_property

from wf_defs.engine.corrections.finding import Corrected
from wf_defs.engine.corrections.given import why_not_correctable
from wf_defs.engine.runs.new_files import paths_of
from wf_defs.review.sheet import Sheet
from wf_defs.spec.project import Project
from wf_defs.spec.shapes import Shape
from wf_defs.spec.shapes.fields import FROM_DATA
from wf_defs.spec.shapes.from_data import needs_data, with_data
from wf_defs.spec.shapes.quotes import has_quotes
from wf_defs.spec.shapes.typed import allowed, parsed, resolved
from wf_defs.spec.steps import PromptStep
from wf_defs.spec.templates import render
from wf_defs.spec.templating.data import choices, in_other_case
from wf_defs.steps.data.new_files import renew
from wf_defs.steps.quoting import Quoting
from wf_resources.errors import ItemError, TemplateError, UsageError
from wf_resources.scoring import fields_of, has_field, normal, spelling
from wf_resources.secrets import Secrets
from wf_resources.storage.corrections import Correction
from wf_resources.values import Json, elements_at, encode

_TYPES = {bool: "boolean", int: "number", float: "number", list: "array", dict: "object"}


class Corrector:
    """It goes by the pipeline's file as it is now, since that is what later runs will do."""

    def __init__(self, sheet: Sheet) -> None:
        run, self._sheet = sheet.result.run, sheet
        if run.preview:
            raise UsageError(f"Run {run.id[:8]} is a preview, whose answers are made up. Name a real run.")
        if (node := sheet.node) is None:
            self._project.pipeline(run.pipeline)
            raise UsageError(f'"{run.pipeline}" no longer has a step "{sheet.step}", so no run would use a correction.')
        if refusal := why_not_correctable(node):
            raise UsageError(refusal)
        self._step, self._quoting = node.step, node.step.quoting
        self._choose = node.step.choose if isinstance(node.step, PromptStep) else None
        self.chooses = bool(self._choose)
        # What a block gives may name its items' own steps, which no run keeps.
        self._schema = sheet.schema if node.step.json_schema else _without_data(sheet.schema)

    def answer(self, index: int, typed: Mapping[str, Json], base: Json) -> Json:
        """The whole output: `base` with these fields as typed. Raises UsageError."""
        if self._choose:
            return self._chosen(index, typed, base)
        schema = self._schema_at(index)
        fields, has_fields = self._fields(schema, base)
        values = dict(base) if isinstance(base, dict) else {}
        for given, text in typed.items():
            if (name := given if given in fields else in_other_case(given, fields)) is None:
                raise UsageError(f'The answer has no field "{given}".{choices(given, fields, "Its fields are")}')
            values[name] = parsed(text, fields[name])
        output: Json
        if has_fields:
            output = {name: values[name] for name in fields if name in values}
        else:
            output = values.get(next(iter(fields)), base)
        try:
            if has_quotes(schema):
                quoting = Quoting(self._sheet.root, self._secrets)
                output = quoting.placed(output, schema, self._sheet.items[index], self._quoting)
            return Shape(schema).conform(output) if schema else output
        except ItemError as error:
            raise UsageError(str(error)) from None

    def allowed(self, index: int) -> dict[str, list[str]]:
        """Gives the allowed values of each field of the answer. A free field has none."""
        if self._choose:
            return {name: [] for name in next(filter(None, self._rows_to_choose(index)), self._choose.by)}
        fields, _ = self._fields(self._schema_at(index), self._sheet.outcomes[index].answer)
        return {name: list(map(spelling, allowed(part))) for name, part in fields.items()}

    def keep(self, answers: Mapping[int, Json], drop: Collection[int] = ()) -> list[int]:
        """Stores all or none, and gives the other rows that change too, since the step cannot tell them apart."""
        sheet, now = self._sheet, time.time()
        run, secrets, changed = sheet.result.run, self._secrets, sorted({*answers, *drop})
        items, before = dict(zip(changed, elements_at(sheet.items, changed), strict=True)), sheet.kept()
        new: dict[str, tuple[int, Correction]] = {}
        for index, output in answers.items():
            made = sheet.given.correction(index, items[index], secrets.mask(output), now)
            if (first := new.setdefault(made.name, (index, made)))[1].output != made.output:
                raise UsageError(f"Rows {first[0]} and {index} are the same to the step, so they need the same answer.")
        kept = [each for _, each in new.values()]
        old = [each for index in changed for each in before.holding(sheet.given.row(index, items[index]))]
        if not (kept or old):
            return []
        sheet.result.storage.journal.corrections.change(run.pipeline, sheet.step, self._step.corrections, kept, old)
        touched = sheet.holding(Corrected([*kept, *old], sheet.key))
        url = secrets.expand(self._project.config.storage.database or "")
        renew(sheet.root, url, run.pipeline, run.id, paths_of(elements_at(sheet.items, sorted(touched))))
        return [index for index in touched if index not in items]

    def _chosen(self, index: int, typed: Mapping[str, Json], base: Json) -> Json:
        """The row of `from` that has the values which were typed. If those are blank, none."""
        assert self._choose
        edited = {name: text for name, text in typed.items() if normal(text) != normal(fields_of(base, [name])[0])}
        if not edited:
            return base
        if not (wanted := {name: normal(text) for name, text in edited.items() if normal(text)}):
            return None
        rows = [row for row in self._rows_to_choose(index) if row is not None]
        for name in wanted:
            if rows and not any(has_field(row, name) for row in rows):
                raise UsageError(f'The rows to choose have no field "{name}".{choices(name, rows[0], "Theirs are")}')
        found = [row for row in rows if list(map(normal, fields_of(row, list(wanted)))) == list(wanted.values())]
        if len(found) != 1:
            raise UsageError(f"{len(found):,} rows of `from` have that {' and '.join(wanted)}. Name exactly one.")
        return found[0]

    def _rows_to_choose(self, index: int) -> Json:
        assert self._choose
        try:
            return render(self._choose.source, self._scope_at(index))
        except TemplateError as error:
            raise UsageError(f"The rows to choose from cannot be worked out from this run: {error}") from None

    def _scope_at(self, index: int) -> dict[str, Json]:
        item = self._sheet.items[index]
        return {**self._scope, "item": item, self._step.alias or "item": item, "index": index}

    def _fields(self, schema: Json, base: Json) -> tuple[dict[str, Json], bool]:
        """The schema of each, and whether they are the output's fields or a name for all of it."""
        if schema and schema.get("properties"):
            known = base if isinstance(base, dict) else {}
            return {
                name: resolved(part, schema) or {"type": _TYPES.get(type(known.get(name)), "string")}
                for name, part in schema["properties"].items()
            }, True
        if base is None:
            base = next((each.answer for each in self._sheet.outcomes if each.status == "succeeded"), None)
        guessed = {name: {"type": _TYPES.get(type(v), "string")} for name, v in self._sheet.answer_fields(base).items()}
        return (
            (guessed, True) if isinstance(base, dict) else ({n: schema or each for n, each in guessed.items()}, False)
        )

    def _schema_at(self, index: int) -> Json:
        if not needs_data(self._schema):
            return self._schema
        try:
            return with_data(self._schema, self._scope_at(index))
        except TemplateError as error:
            raise UsageError(f"The step's allowed values cannot be worked out from this run: {error}") from None

    @cached_property
    def _project(self) -> Project:
        return Project(self._sheet.root)

    @cached_property
    def _secrets(self) -> Secrets:
        return self._project.secrets()

    @cached_property
    def _scope(self) -> dict[str, Json]:
        result, written = self._sheet.result, encode([self._schema, self._choose and self._choose.source]).decode()
        named = [name for name in result.steps if name.rpartition(".")[2] in written]
        return {
            **result.steps[self._sheet.step].context,
            "steps": {name.rpartition(".")[2]: {"output": result.load(result.artifact(name))} for name in named},
            "vars": {name: result.load(ref) for name, ref in result.run.variables.items() if name in written},
        }


def _without_data(schema: Json) -> Json:
    if not isinstance(schema, dict):
        return schema
    return {} if FROM_DATA in schema else {keyword: _without_data(part) for keyword, part in schema.items()}
