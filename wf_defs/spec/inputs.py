"""A run's inputs: read from the command line, held to their types, and completed with defaults."""

from collections.abc import Mapping

from wf_defs.spec.pipeline import Input, Pipeline
from wf_defs.spec.templating.data import as_json, as_text, choices
from wf_resources.errors import UsageError
from wf_resources.sources.files.yaml_reader import read_yaml
from wf_resources.values import Json

_TYPES: dict[str, tuple[tuple[type, ...], str]] = {
    "string": ((str,), "a string"),
    "integer": ((int,), "an integer"),
    "number": ((int, float), "a number"),
    "boolean": ((bool,), "a boolean (true or false)"),
    "array": ((list,), 'an array, such as ["a", "b"]'),
    "object": ((dict,), 'an object, such as {"a": 1}'),
}
_BOOLEANS = {**dict.fromkeys(("true", "yes", "on", "1"), True), **dict.fromkeys(("false", "no", "off", "0"), False)}
_CHARACTERS_SHOWN = 60


def parse_inputs(pipeline: Pipeline, texts: Mapping[str, str]) -> dict[str, Json]:
    """The given inputs alone, each read as its type. One that is required and not given is a mistake here too."""
    given = {name: _parse(pipeline.inputs.get(name), text) for name, text in texts.items()}
    return {name: value for name, value in resolve_inputs(pipeline, given).items() if name in given}


def resolve_inputs(pipeline: Pipeline, given: Mapping[str, Json]) -> dict[str, Json]:
    """All inputs, in the order in which they are declared."""
    values = {name: _whole(each, given.get(name, each.default)) for name, each in pipeline.inputs.items()}
    problems = [input_problem(pipeline, name, values.get(name)) for name in given]
    problems += [
        f'pipeline "{pipeline.name}" needs the input "{name}". Give it with -i {name}=VALUE.'
        for name, declared in pipeline.inputs.items()
        if declared.required and name not in given
    ]
    if any(problems):
        raise UsageError("\n".join(problem[0].upper() + problem[1:] for problem in problems if problem))
    return values


def input_problem(pipeline: Pipeline, name: str, value: Json) -> str | None:
    if name not in pipeline.inputs:
        return f'pipeline "{pipeline.name}" has no input "{name}".{choices(name, pipeline.inputs, "Its inputs are")}'
    declared = pipeline.inputs[name]
    if value is None and not declared.required and declared.default is None:
        return None
    types, described = _TYPES[declared.type]
    shown = as_json(value)[:_CHARACTERS_SHOWN]
    if not isinstance(_whole(declared, value), types) or (isinstance(value, bool) and bool not in types):
        return f'input "{name}" must be {described}, but it is {shown}.'
    if declared.enum is not None and value not in declared.enum:
        return (
            f'input "{name}" cannot be {shown}.{choices(as_text(value), map(as_text, declared.enum), "It is one of")}'
        )
    return None


def _whole(declared: Input, value: Json) -> Json:
    return int(value) if declared.type == "integer" and isinstance(value, float) and value.is_integer() else value


def _parse(declared: Input | None, text: str) -> Json:
    """Text that cannot be read stays text, and so fails the check of its type."""
    if declared is None or declared.type == "string":
        return text
    if declared.type == "boolean":
        return _BOOLEANS.get(text.strip().lower(), text)
    try:
        value = read_yaml(text)
    except ValueError:
        return text
    return text if value is None and text.strip() != "null" else value
