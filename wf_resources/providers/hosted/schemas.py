"""A step's schema, in the form that structured output accepts. The reply is still checked against the original."""

import functools
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from wf_resources.values import Json, decode, encode

WRAPPER = "value"
"""The one field of the object that carries a list or a scalar, since only an object may be at the root."""

_DEFINITIONS = ("$defs", "definitions")
_TO_DEFINITION = re.compile(r"#/(\$defs|definitions)/[^/]+")
_OURS = {"version", "$schema", "$id"}
_ANNOTATIONS = {"title", "default", "examples", "$comment", "deprecated", "readOnly", "writeOnly", *_OURS}
_BOUNDS = ("minItems", "maxItems", "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf")
_REBUILT = {"properties", "required", "additionalProperties", "items", "anyOf", "oneOf", "const", *_DEFINITIONS}
_FORMATS = ("date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid")
_BEYOND_STRICT = {
    *("allOf", "not", "if", "patternProperties", "prefixItems", "contains"),
    *("dependencies", "dependentSchemas", "dependentRequired", "$dynamicRef"),
}
_TYPE_NAMES = {str: "string", bool: "boolean", int: "integer", float: "number", type(None): "null"}


@dataclass(frozen=True)
class _Rules:
    """What one vendor's strict mode takes."""

    keywords: tuple[str, ...]
    formats: tuple[str, ...]
    requires_all_fields: bool


_OPENAI = _Rules(("type", "enum", "description", "pattern", *_BOUNDS), _FORMATS, requires_all_fields=True)
_ANTHROPIC = _Rules(("type", "enum", "description", "pattern"), (*_FORMATS, "uri"), requires_all_fields=False)


class _BeyondStrict(Exception):
    """Strict mode would forbid values that the schema allows, or hide its structure from the model."""


def needs_wrapper(schema: Mapping[str, Json]) -> bool:
    return schema.get("type") != "object" or "anyOf" in schema or "oneOf" in schema


def as_object(schema: Mapping[str, Json]) -> dict[str, Json]:
    """The schema, or that of an object around it."""
    plain = {keyword: part for keyword, part in schema.items() if keyword not in _OURS}
    if not needs_wrapper(schema):
        return plain
    plain = _repointed(plain)
    definitions = {keyword: plain.pop(keyword) for keyword in _DEFINITIONS if keyword in plain}
    return {**_closed({WRAPPER: plain}), **definitions}


def openai_format(schema: Mapping[str, Json]) -> dict[str, Json]:
    """The result is shared, so it must not be changed."""
    return _openai_format(encode(schema))


def anthropic_schema(schema: Mapping[str, Json]) -> dict[str, Json] | None:
    """None if Anthropic cannot take it. The result is shared, so it must not be changed."""
    return _anthropic_schema(encode(schema))


def tool_schema(schema: dict[str, Json]) -> dict[str, Json]:
    """Vendors want a plain object at the top. The model is told the rest in words, and the tool checks its own."""
    rules = {keyword: schema[keyword] for keyword in ("anyOf", "oneOf", "allOf") if keyword in schema}
    if not rules:
        return schema
    forms: dict[str, list[Json]] = {}
    for branch in (branch for branches in rules.values() for branch in branches if isinstance(branch, dict)):
        if _TO_DEFINITION.fullmatch(pointer := str(branch.get("$ref"))):
            _, keyword, name = pointer.split("/")
            branch = schema.get(keyword, {}).get(name, {})
        for name, part in branch.get("properties", {}).items():
            if part not in forms.setdefault(name, []):
                forms[name].append(part)
    properties = {name: parts[0] if len(parts) == 1 else {"anyOf": parts} for name, parts in forms.items()}
    return {
        **{keyword: part for keyword, part in schema.items() if keyword not in rules},
        "type": "object",
        "properties": properties | schema.get("properties", {}),
        "description": f"{schema.get('description', '')} The arguments must fit {encode(rules).decode()}".lstrip(),
    }


def keeps_to(schema: Mapping[str, Json], reply: str) -> bool:
    """Whether a server that holds its model to the schema could have sent this."""
    import jsonschema_rs

    try:
        value = decode(reply)
    except ValueError:
        return False
    forms = as_object(schema), openai_format(schema)["schema"]
    return any(jsonschema_rs.validator_for(form, offline=True).is_valid(value) for form in forms)


@functools.lru_cache(256)
def _openai_format(encoded: bytes) -> dict[str, Json]:
    schema = decode(encoded)
    name = re.sub(r"[^A-Za-z0-9_-]", "_", str(schema.get("title") or "reply"))[:64]
    sent = as_object(schema)
    try:
        sent, is_strict = _strict(sent, _OPENAI), True
    except _BeyondStrict:
        is_strict = False
    return {"name": name, "strict": is_strict, "schema": sent}


@functools.lru_cache(256)
def _anthropic_schema(encoded: bytes) -> dict[str, Json] | None:
    try:
        sent = _strict(as_object(decode(encoded)), _ANTHROPIC)
    except _BeyondStrict:
        return None
    parts = {f"#/{keyword}/{name}": part for keyword in _DEFINITIONS for name, part in sent.get(keyword, {}).items()}
    open_parts = {pointer: set(_pointers(part)) for pointer, part in {"#": sent, **parts}.items()}
    # It takes no recursion, which is what remains once all that ends somewhere is taken away.
    while ending := [pointer for pointer, inner in open_parts.items() if inner.isdisjoint(open_parts)]:
        open_parts = {pointer: inner for pointer, inner in open_parts.items() if pointer not in ending}
    return None if open_parts else sent


def _pointers(part: Json) -> Iterator[str]:
    if isinstance(part, dict) and isinstance(part.get("$ref"), str):
        yield part["$ref"]
    for inner in part.values() if isinstance(part, dict) else part if isinstance(part, list) else ():
        yield from _pointers(inner)


def _closed(properties: Json) -> dict[str, Json]:
    return {"type": "object", "properties": properties, "required": [*properties], "additionalProperties": False}


def _repointed(part: Json) -> Json:
    """References into the schema follow it into the wrapper. Its definitions stay at the root."""
    if isinstance(part, list):
        return [_repointed(each) for each in part]
    if not isinstance(part, dict):
        return part
    moved = {keyword: _repointed(each) for keyword, each in part.items()}
    pointer = part.get("$ref")
    if isinstance(pointer, str) and pointer.partition("/")[0] == "#" and not _TO_DEFINITION.match(pointer):
        moved["$ref"] = f"#/properties/{WRAPPER}{pointer[1:]}"
    return moved


def _strict(schema: Json, rules: _Rules) -> dict[str, Json]:
    if not isinstance(schema, dict) or schema.keys() & _BEYOND_STRICT:
        raise _BeyondStrict
    if "$ref" in schema:
        return _reference(schema)
    strict = _constraints(schema, rules)
    if "const" in schema:
        strict["enum"] = [schema["const"]]
    if "enum" in strict and "type" not in strict:
        strict["type"] = _type_of(strict["enum"])
    if choices := schema.get("anyOf") or schema.get("oneOf"):
        if schema.keys() & {"type", "properties", "items"}:
            raise _BeyondStrict
        strict["anyOf"] = [_strict(choice, rules) for choice in choices]
    elif "type" not in strict:
        raise _BeyondStrict
    if "object" in strict.get("type", ()):
        strict = {**_object(schema, rules), **strict}
    if "array" in strict.get("type", ()):
        strict["items"] = _strict(schema.get("items"), rules)
    for keyword in _DEFINITIONS:
        if keyword in schema:
            strict[keyword] = {name: _strict(part, rules) for name, part in schema[keyword].items()}
    return strict


def _reference(schema: dict[str, Json]) -> dict[str, Json]:
    pointer = schema["$ref"]
    if schema.keys() - {"$ref", "description", *_ANNOTATIONS} or not (
        pointer == "#" or _TO_DEFINITION.fullmatch(pointer)
    ):
        raise _BeyondStrict
    return {"$ref": pointer}


def _constraints(schema: dict[str, Json], rules: _Rules) -> dict[str, Json]:
    """Those that strict mode does not know go into the description, where the model still reads them."""
    kept, told = {}, {}
    for keyword, value in schema.items():
        if keyword in rules.keywords or (keyword == "format" and value in rules.formats):
            kept[keyword] = value
        elif keyword not in _REBUILT and keyword not in _ANNOTATIONS:
            told[keyword] = value
    if told:
        kept["description"] = f"{kept.get('description', '')} {encode(told).decode()}".lstrip()
    return kept


def _type_of(values: list[Json]) -> str | list[str]:
    if not all(type(value) in _TYPE_NAMES for value in values):
        raise _BeyondStrict
    names = sorted({_TYPE_NAMES[type(value)] for value in values})
    return names[0] if len(names) == 1 else names


def _object(schema: dict[str, Json], rules: _Rules) -> dict[str, Json]:
    """Where every field is required, an optional one may be null instead. The shape drops those nulls."""
    properties, required = schema.get("properties", {}), schema.get("required", [])
    if schema.get("additionalProperties", not properties) is not False or not properties.keys() >= set(required):
        raise _BeyondStrict
    strict = {name: _strict(part, rules) for name, part in properties.items()}
    if not rules.requires_all_fields:
        return {**_closed(strict), "required": required}
    return _closed({name: part if name in required else _nullable(part) for name, part in strict.items()})


def _nullable(strict: dict[str, Json]) -> dict[str, Json]:
    choices = strict.get("anyOf", [strict])
    if any("null" in choice.get("type", ()) and None in choice.get("enum", [None]) for choice in choices):
        return strict
    return {**(strict if "anyOf" in strict else {}), "anyOf": [*choices, {"type": "null"}]}
