"""Reads what a person typed, or a sheet's cell holds, as the value that a field's schema asks for."""

from wf_defs.spec.shapes.quotes import QUOTE
from wf_defs.spec.shapes.schemas import target_of, types_of
from wf_resources.numerals import as_json_number, readings
from wf_resources.scoring import normal, spelling
from wf_resources.sources.files.yaml_reader import read_yaml
from wf_resources.values import Json, decode

_TRUTHS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


def resolved(part: Json, schema: Json) -> Json:
    if isinstance(part, dict) and "$ref" in part:
        part = target_of(part, schema)
    return part if isinstance(part, dict) else {}


def _types(schema: Json) -> set[str]:
    inner = (each for part in schema.get("anyOf", ()) if isinstance(part, dict) for each in _types(part))
    return {*types_of(schema), *inner} - {"null"}


def allowed(schema: Json) -> list[Json]:
    values = [each for each in schema.get("enum", ()) if each is not None]
    return values or ([True, False] if _types(schema) == {"boolean"} else [])


def parsed(typed: Json, schema: Json) -> Json:
    """What cannot be read as its type stays as typed, for the shape to refuse."""
    types, plain = _types(schema), normal(typed)
    if QUOTE in schema and isinstance(typed, str) and not plain.startswith("{"):
        return typed if plain else None
    for value in allowed(schema):
        if normal(value) == plain:
            return value
    if not isinstance(typed, str):
        return spelling(typed) if types == {"string"} and typed is not None else typed
    if "string" in types and "enum" not in schema:
        return typed.replace("\r\n", "\n") if plain or not allows_null(schema) else None
    if not plain:
        return None
    if "boolean" in types:
        return _TRUTHS.get(plain, typed)
    try:
        if types & {"integer", "number"}:
            # 1,000 has two readings, and 1.000 is taken as JSON has it.
            meant = set(readings(plain).values())
            return decode(normal(as_json_number(meant.pop())) if len(meant) == 1 else plain)
        if "array" in types and not plain.startswith("["):
            return [parsed(each.strip(), resolved(schema.get("items"), {})) for each in typed.split(",")]
        return read_yaml(typed) if types & {"array", "object"} else typed.strip()
    except ValueError:
        return typed


def allows_null(schema: Json) -> bool:
    if not isinstance(schema, dict):
        return False
    named = schema.get("type", ())
    return "null" in named or None in schema.get("enum", ()) or any(map(allows_null, schema.get("anyOf", ())))
