"""One of the project's functions as a tool."""

import inspect
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import pydantic
from pydantic.json_schema import GenerateJsonSchema

from wf_defs.spec.functions import function_source
from wf_defs.steps.functions.user_code import call_function, describe, load_function
from wf_resources.errors import CommandFailed, StepError, ToolError
from wf_resources.providers.messages import Tool
from wf_resources.values import Json, digest, encode, text_or_json

_MOST_YIELDED = 100_000
"""So many values are too long a result in any case."""


class _Untitled(GenerateJsonSchema):
    """A title would only repeat the name, in every request."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


class FunctionTool:
    """Making one imports the function's module, so it blocks."""

    def __init__(self, project: Path, target: str, name: str) -> None:
        self._project, self._target = project, target
        self._function = load_function(project, target)
        self.version = digest(function_source(project, target))[:12]
        try:
            parameters = inspect.signature(self._function, eval_str=True).parameters.values()
            # Fields are numbered, since a parameter may have a name that pydantic keeps for itself.
            self._parameters = {
                f"p{number}": each
                for number, each in enumerate(parameters)
                if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
            }
            fields: dict[str, Any] = {field: _field(each) for field, each in self._parameters.items()}
            config = pydantic.ConfigDict(extra="forbid", coerce_numbers_to_str=True)
            self._model = pydantic.create_model(name, __config__=config, **fields)
            schema = self._model.model_json_schema(schema_generator=_Untitled)
        except Exception as error:
            cause = describe(error, project).partition("\n")[0].partition(". ")[0]
            raise StepError(
                f"{target} cannot be a tool: {cause}. Annotate its parameters with types that JSON can hold."
            ) from error
        schema.pop("title", None)
        self.described: Tool = {"name": name, "description": inspect.getdoc(self._function) or "", "parameters": schema}

    async def call(self, arguments: dict[str, Json]) -> str:
        try:
            given = self._model.model_validate_json(encode(arguments))
        except pydantic.ValidationError as error:
            problems = (f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors()[:5])
            raise ToolError(f"The arguments do not fit. {'; '.join(problems)}.") from None
        args, kwargs = [], {}
        for field, each in self._parameters.items():
            if each.kind is each.POSITIONAL_ONLY:
                args.append(getattr(given, field))
            else:
                kwargs[each.name] = getattr(given, field)
        try:
            result = await call_function(
                self._project, self._target, partial(self._function, *args, **kwargs), _MOST_YIELDED
            )
        except CommandFailed as error:
            raise ToolError(str(error).removeprefix(f"{self._target} raised ")) from None
        return text_or_json(result)


def _field(parameter: inspect.Parameter) -> tuple[Any, Any]:
    kind = Any if parameter.annotation is parameter.empty else parameter.annotation
    if isinstance(parameter.default, pydantic.fields.FieldInfo):
        return Annotated[kind, parameter.default], pydantic.Field(alias=parameter.name)
    default = ... if parameter.default is parameter.empty else parameter.default
    return kind, pydantic.Field(default, alias=parameter.name)
