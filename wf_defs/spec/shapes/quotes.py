"""The type `quote`. A model is asked for a string, and the output has that string's place in its source."""

from collections.abc import Callable, Mapping, Sequence

from wf_resources.values import Json

QUOTE = "wf:quote"
"""Marks a quote's schema. It lists the fields that the pipeline cuts with `explode_chunks`."""
_ADVICE = "One passage, copied word for word from the text, with nothing left out or added."


def quote_schema(cut_fields: Sequence[str]) -> dict[str, Json]:
    place = {"type": "integer"}
    properties = {"text": {"type": "string"}, "start": place, "end": place, "page": {"type": ["integer", "null"]}}
    closed = {"required": [*properties], "additionalProperties": False}
    return {"type": "object", "properties": properties, **closed, QUOTE: [*cut_fields]}


def has_quotes(schema: Json) -> bool:
    return isinstance(schema, dict) and (QUOTE in schema or any(map(has_quotes, schema.values())))


def asked_schema(schema: Json) -> Json:
    if not has_quotes(schema):
        return schema
    if QUOTE in schema:
        return {"type": ["string", "null"] if "null" in schema["type"] else "string", "description": _ADVICE}
    return {keyword: asked_schema(part) for keyword, part in schema.items()}


def map_quotes(value: Json, schema: Json, change: Callable[[Json, str, list[str]], Json], name: str = "") -> Json:
    """A copy in which `change(quote, its name, the cut fields)` stands for each quote, placed or not."""
    if not has_quotes(schema):
        return value
    if QUOTE in schema:
        is_quote = isinstance(value.get("text") if isinstance(value, dict) else value, str)
        return change(value, name, schema[QUOTE]) if is_quote else value
    if isinstance(value, list):
        return [map_quotes(each, schema.get("items"), change, f"{name}[{n}]") for n, each in enumerate(value)]
    if isinstance(value, dict):
        fields = schema.get("properties", {})
        return {
            key: map_quotes(each, fields.get(key), change, f"{name}.{key}".removeprefix("."))
            for key, each in value.items()
        }
    return value


def offset_of(row: Json, field: str, cut_fields: Sequence[str]) -> int:
    """Where the field's text starts in the whole. Unless it is a piece, `start` is a column of the user's."""
    start = row.get("start") if field in cut_fields and isinstance(row, Mapping) else None
    return start if type(start) is int else 0


def as_asked(value: Json, schema: Json) -> Json:
    """Gives a copy in which each quote is its text alone."""
    return map_quotes(value, schema, lambda quote, *_: quote["text"] if isinstance(quote, dict) else quote)
