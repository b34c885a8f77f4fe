"""Shapes: the JSON Schemas that outputs, inputs and records are held to."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator
from typing import TYPE_CHECKING

from wf_defs.spec.shapes.quotes import asked_schema, has_quotes
from wf_defs.spec.shapes.schemas import example_of, repaired
from wf_defs.spec.templating.data import choices
from wf_resources.errors import BadReply
from wf_resources.values import Json, LongList, encode, held, pieces

if TYPE_CHECKING:
    from jsonschema_rs import ValidationError, Validator

_PROBLEMS_SHOWN = 5
_CHARACTERS_SHOWN = 300
_OF_EACH_ROW = {"type", "items", "title", "description", "version", "$schema", "$defs"}
"""A list meets a schema with only these keywords if each piece of it does."""


class Shape:
    def __init__(self, schema: Json) -> None:
        self.schema = schema
        labels = schema if isinstance(schema, dict) else {}
        self.name: str | None = labels.get("title")
        self.version: str | None = None if labels.get("version") is None else str(labels["version"])

    def conform(self, value: Json) -> Json:
        """The value, with the letter case of allowed values put right and without nulls in optional fields."""
        if isinstance(value, LongList) and self._fits_row_by_row(value):
            return value
        value = held(value)
        if self._validator.is_valid(value):
            return value
        value = repaired(value, self.schema)
        errors = list(itertools.islice(self._validator.iter_errors(value), _PROBLEMS_SHOWN))
        if errors:
            raise BadReply(f"It does not have the required shape: {'; '.join(map(_describe, errors))}.")
        return value

    @functools.cached_property
    def has_quotes(self) -> bool:
        return has_quotes(self.schema)

    @functools.cached_property
    def asked(self) -> Shape:
        """The shape that a model or a command is to give, in which a quote is a string."""
        return Shape(asked_schema(self.schema)) if self.has_quotes else self

    def example(self) -> Json:
        """A value of this shape, for a preview. It may not meet a `pattern`."""
        return example_of(self.schema)

    def _fits_row_by_row(self, rows: LongList) -> bool:
        return _OF_EACH_ROW.issuperset(self.schema) and all(map(self._validator.is_valid, pieces(rows, 1000)))

    @functools.cached_property
    def _validator(self) -> Validator:
        return _validator(self.schema)


def schema_problem(schema: Json) -> str | None:
    """Why this is no usable JSON Schema."""
    if not isinstance(schema, dict):
        return "A schema is a mapping, such as {type: object, properties: {…}}."
    import jsonschema_rs

    try:
        _validator(schema)
    except jsonschema_rs.ValidationError as error:
        if isinstance(error.kind, jsonschema_rs.ValidationErrorKind.Referencing):
            return f"A $ref cannot be resolved; only those within the schema (#/…) are followed. {error.message}"
        if error.instance_path[-1:] == ["type"]:
            return (
                f"{_path(error)}: {error.instance!r} is not a type. "
                "The types are: string, integer, number, boolean, array, object, null."
            )
        return f"{_describe(error)}."
    except (ValueError, jsonschema_rs.ReferencingError) as error:
        return str(error).partition("\n")[0]
    return next(_impossible_fields(schema), None)


def _impossible_fields(schema: Json) -> Iterator[str]:
    """Every reply would fail such a schema, and be paid for with all its retries."""
    if not isinstance(schema, dict):
        return
    known = schema.get("properties", {})
    if schema.get("additionalProperties") is False and "patternProperties" not in schema:
        for name in schema.get("required", ()):
            if name not in known:
                yield f'It requires "{name}", but does not allow it.{choices(name, known, "Its properties are")}'
    for part in (*known.values(), *schema.get("$defs", {}).values(), schema.get("items")):
        yield from _impossible_fields(part)


def _validator(schema: Json) -> Validator:
    # Importing it takes a sixth of the time of `wf check`, which needs it only for a `schema`.
    import jsonschema_rs

    return jsonschema_rs.validator_for(schema, offline=True, validate_formats=True)


def _path(error: ValidationError) -> str:
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in error.instance_path).lstrip(".")


def _describe(error: ValidationError) -> str:
    message = error.message
    if (allowed := getattr(error.kind, "options", None)) is not None:
        # The library's own message names only the first few.
        return f"{_path(error) or 'the value'}: {_cut(_json(error.instance))} is not one of {_json(allowed)}"
    return f"{_path(error)}: {_cut(message)}" if error.instance_path else _cut(message)


def _json(value: Json) -> str:
    return encode(value).decode()


def _cut(text: str) -> str:
    """Keeps both ends, since a message starts with the value and ends with what is wrong."""
    half = _CHARACTERS_SHOWN // 2
    return text if len(text) <= _CHARACTERS_SHOWN else f"{text[:half]} … {text[-half:]}"
