"""Takes what people type as a row's answer, holds it to the step's shape, and keeps it for later runs."""

import re
from collections.abc import Iterable, Mapping
from functools import cached_property

from wf_defs.review.sheet import Sheet
from wf_defs.spec.project import Project
from wf_defs.spec.shapes import Shape
from wf_defs.spec.shapes.from_data import needs_data, with_data
from wf_defs.spec.shapes.quotes import QUOTE, has_quotes
from wf_defs.spec.templating.data import choices, in_other_case
from wf_defs.steps.quoting import Quoting
from wf_resources.errors import ItemError, TemplateError, UsageError
from wf_resources.scoring import normal, spelling
from wf_resources.sources.files.yaml_reader import read_yaml
from wf_resources.values import Json, decode, encode

_TRUTHS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_TYPES = {bool: "boolean", int: "number", float: "number", list: "array", dict: "object"}
# With three digits after it, a comma may as well part thousands.
_DECIMAL_COMMA = re.compile(r"-?\d+,(\d{1,2}|\d{4,})")


class Corrector:
    """It goes by the pipeline's file as it is now, since that is what later runs will do."""

    def __init__(self, sheet: Sheet) -> None:
        run, self._sheet = sheet.result.run, sheet
        if run.preview:
            raise UsageError(f"Run {run.id[:8]} is a preview, whose answers are made up. Name a real run.")
        if (node := sheet.node) is None:
            Project(sheet.root).pipeline(run.pipeline)
            raise UsageError(f'"{run.pipeline}" no longer has a step "{sheet.step}", so no run would use a correction.')
        if node.role != "step" or sum(each.step.for_each is not None for each in node.with_blocks()) != 1:
            raise UsageError("Only a step with `for_each`, or one directly inside a block with it, can be corrected.")
        self._schema, self._quoting = node.step.json_schema, node.step.quoting

    def answer(self, index: int, typed: Mapping[str, Json], base: Json) -> Json:
        """The whole output: `base` with these fields as typed. Raises UsageError."""
        schema = self._schema_at(index)
        fields, has_fields = self._fields(schema, base)
        values = dict(base) if isinstance(base, dict) else {}
        for given, text in typed.items():
            if (name := given if given in fields else in_other_case(given, fields)) is None:
                raise UsageError(f'The answer has no field "{given}".{choices(given, fields, "Its fields are")}')
            values[name] = _parsed(text, fields[name])
        output: Json
        if has_fields:
            output = {name: values[name] for name in fields if name in values}
        else:
            output = values.get(next(iter(fields)), base)
        try:
            if has_quotes(schema):
                quoting = Quoting(self._sheet.root, Project(self._sheet.root).secrets())
                output = quoting.placed(output, schema, self._sheet.items[index], self._quoting)
            return Shape(schema).conform(output) if schema else output
        except ItemError as error:
            raise UsageError(str(error)) from None

    def allowed(self, index: int) -> dict[str, list[str]]:
        """For each field of the answer, its allowed values, or none if it is free."""
        fields, _ = self._fields(self._schema_at(index), self._sheet.part(range(index, index + 1))[0].answer)
        return {name: list(map(spelling, _allowed(part))) for name, part in fields.items()}

    def keep(self, answers: Mapping[str, Json], drop: Iterable[str] = ()) -> None:
        """By the rows' ids. All or nothing."""
        sheet = self._sheet
        masked = Project(sheet.root).secrets().mask(dict(answers))
        sheet.result.storage.journal.corrections.change(sheet.result.run.pipeline, sheet.step, masked, drop)

    def _fields(self, schema: Json, base: Json) -> tuple[dict[str, Json], bool]:
        """The schema of each, and whether they are the output's fields or a name for all of it."""
        if schema and schema.get("properties"):
            return {name: _resolved(part, schema) for name, part in schema["properties"].items()}, True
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
            return with_data(self._schema, {**self._scope, "item": self._sheet.items[index], "index": index})
        except TemplateError as error:
            raise UsageError(f"The step's allowed values cannot be worked out from this run: {error}") from None

    @cached_property
    def _scope(self) -> dict[str, Json]:
        result, written = self._sheet.result, encode(self._schema).decode()
        named = [name for name in result.steps if name.rpartition(".")[2] in written]
        return {
            **result.steps[self._sheet.step].context,
            "steps": {name.rpartition(".")[2]: {"output": result.load(result.artifact(name))} for name in named},
            "vars": {name: result.load(ref) for name, ref in result.run.variables.items() if name in written},
        }


def _resolved(part: Json, schema: Json) -> Json:
    if isinstance(part, dict) and "$ref" in part:
        section, _, name = part["$ref"].removeprefix("#/").partition("/")
        part = schema.get(section, {}).get(name)
    return part if isinstance(part, dict) else {}


def _types(schema: Json) -> set[str]:
    named = schema.get("type", [])
    inner = (each for part in schema.get("anyOf", ()) if isinstance(part, dict) for each in _types(part))
    return {*([named] if isinstance(named, str) else named), *inner} - {"null"}


def _allowed(schema: Json) -> list[Json]:
    values = [each for each in schema.get("enum", ()) if each is not None]
    return values or ([True, False] if _types(schema) == {"boolean"} else [])


def _parsed(typed: Json, schema: Json) -> Json:
    """What cannot be read as its type stays as typed, for the shape to refuse."""
    types, plain = _types(schema), normal(typed)
    if QUOTE in schema and isinstance(typed, str) and not plain.startswith("{"):
        return typed if plain else None
    for value in _allowed(schema):
        if normal(value) == plain:
            return value
    if not isinstance(typed, str):
        return spelling(typed) if types == {"string"} and typed is not None else typed
    if "string" in types and "enum" not in schema:
        return typed.replace("\r\n", "\n")
    if not plain:
        return None
    if "boolean" in types:
        return _TRUTHS.get(plain, typed)
    try:
        if types & {"integer", "number"}:
            return decode(normal(plain.replace(",", ".")) if _DECIMAL_COMMA.fullmatch(plain) else plain)
        if "array" in types and not plain.startswith("["):
            return [_parsed(each.strip(), _resolved(schema.get("items"), {})) for each in typed.split(",")]
        return read_yaml(typed) if types & {"array", "object"} else typed.strip()
    except ValueError:
        return typed
