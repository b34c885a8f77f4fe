"""Walks a JSON Schema: to repair a value that nearly fits it, and to make one up."""

import math
import re
from collections.abc import Iterator
from urllib.parse import unquote

from wf_resources.values import Json, decode

_Schema = dict[str, Json]

# "1.500" is left out, since many write fifteen hundred so.
_NUMERAL = re.compile(r"-?(?![1-9]\d{0,2}\.\d{3}$)(0|[1-9]\d{0,14})(\.\d{1,15})?", re.ASCII)
_DEEPEST_EXAMPLE = 12
_LONGEST_EXAMPLE = 1000
_FORMATS = {
    "date": "2000-01-01",
    "date-time": "2000-01-01T00:00:00Z",
    "time": "00:00:00Z",
    "duration": "P1D",
    "email": "text@example.org",
    "hostname": "example.org",
    "uri": "https://example.org/",
    "uuid": "00000000-0000-4000-8000-000000000000",
    "ipv4": "192.0.2.1",
    "ipv6": "2001:db8::1",
}


def repaired(value: Json, root: Json, *, unquotes: bool = False) -> Json:
    """A copy with allowed values in their own letter case, and without the nulls that stand for "left out"."""

    def repair(part: Json, schemas: list[Json]) -> Json:
        views = [view for schema in schemas for view in _views(schema, root, set())]
        if not views:
            return part
        if isinstance(part, str):
            return _unquoted(part, views) if unquotes else _allowed_spelling(part, views)
        if isinstance(part, list):
            return [repair(each, [_element(view, index) for view in views]) for index, each in enumerate(part)]
        if isinstance(part, dict):
            return {
                name: repair(each, [_property(view, name) for view in views])
                for name, each in part.items()
                if each is not None or keeps_null(name, views)
            }
        return part

    def keeps_null(name: str, views: list[_Schema]) -> bool:
        owners = [view for view in views if name in view.get("properties", ())]
        if not owners or all(name in view.get("required", ()) for view in owners):
            return True
        return any(_names_null(each) for view in owners for each in _views(view["properties"][name], root, set()))

    return repair(value, [root])


def _views(schema: Json, root: Json, seen: set[int]) -> Iterator[_Schema]:
    """The schema, and all others that may describe the same value."""
    if not isinstance(schema, dict) or id(schema) in seen:
        return
    seen.add(id(schema))
    yield schema
    branches = [branch for keyword in ("allOf", "anyOf", "oneOf") for branch in schema.get(keyword, ())]
    for other in (target_of(schema, root), schema.get("then"), schema.get("else"), *branches):
        yield from _views(other, root, seen)


def target_of(schema: _Schema, root: Json) -> Json:
    """What its `$ref` names, if it has one."""
    reference = schema.get("$ref", "")
    if reference != "#" and not reference.startswith("#/"):
        return None
    for name in unquote(reference).split("/")[1:]:
        if isinstance(root, list):
            root = root[int(name)]
        elif isinstance(root, dict):
            root = root.get(name.replace("~1", "/").replace("~0", "~"))
    return root


def _property(schema: _Schema, name: str) -> Json:
    return schema.get("properties", {}).get(name, schema.get("additionalProperties"))


def _element(schema: _Schema, index: int) -> Json:
    items = schema.get("items")
    leading = items if isinstance(items, list) else schema.get("prefixItems", [])
    return leading[index] if index < len(leading) else items


def _allowed(schema: _Schema) -> list[Json]:
    return [schema["const"]] if "const" in schema else list(schema.get("enum", ()))


def types_of(schema: _Schema) -> list[str]:
    types = schema.get("type", [])
    return [types] if isinstance(types, str) else list(types)


def _names_null(schema: _Schema) -> bool:
    return None in allowed if (allowed := _allowed(schema)) else "null" in types_of(schema)


def _allowed_spelling(text: str, views: list[_Schema]) -> str:
    allowed = {each for view in views for each in _allowed(view) if isinstance(each, str)}
    near = [each for each in allowed if each.casefold() == text.strip().casefold()]
    return near[0] if len(near) == 1 else text


def _unquoted(text: str, views: list[_Schema]) -> Json:
    types = {name for view in views for name in types_of(view)}
    allowed = {type(each) for view in views for each in _allowed(view)}
    is_number = (types & {"integer", "number"} or allowed & {int, float}) and _NUMERAL.fullmatch(text)
    is_boolean = "boolean" in types and text.lower() in ("true", "false")
    takes_text = "string" in types or str in allowed
    return decode(text.lower()) if (is_number or is_boolean) and not takes_text else text


def example_of(root: Json) -> Json:
    def example(schema: Json, inside: tuple[int, ...], variant: int = 0) -> Json:
        if not isinstance(schema, dict):
            return "text"
        if len(inside) > _DEEPEST_EXAMPLE:
            return None
        # A schema that holds itself ends where it may: in null, an empty list or a field left out.
        again = id(schema) in inside or id(target_of(schema, root)) in inside
        inside = (*inside, id(schema))
        schema = _merged(schema, root, again, set())
        if allowed := _allowed(schema):
            return allowed[variant % len(allowed)]
        match _example_type(schema, again):
            case "object":
                names = dict.fromkeys([*(() if again else schema.get("properties", ())), *schema.get("required", ())])
                return {name: example(_property(schema, name), inside, variant) for name in names}
            case "array":
                wanted = max(schema.get("minItems", 0), 0 if again else len(schema.get("prefixItems", "1")))
                count = int(min(wanted, schema.get("maxItems", _LONGEST_EXAMPLE)))
                return [example(_element(schema, index), inside, index) for index in range(count)]
            case "integer" | "number":
                return _example_number(schema, variant)
            case "boolean":
                return True
            case "null":
                return None
        text = f"text {variant + 1}" if variant else "text"
        shortest = int(min(schema.get("minLength", 0), _LONGEST_EXAMPLE))
        return _FORMATS.get(schema.get("format", "")) or text.ljust(shortest, "t")[: schema.get("maxLength")]

    return example(root, ())


def _merged(schema: Json, root: Json, prefer_null: bool, seen: set[int]) -> _Schema:
    """One schema for `$ref`, all of `allOf`, and one branch of `anyOf` or `oneOf`."""
    if not isinstance(schema, dict) or id(schema) in seen:
        return {}
    seen.add(id(schema))
    branches = [each for each in schema.get("anyOf") or schema.get("oneOf") or () if isinstance(each, dict)]
    chosen = sorted(branches, key=lambda branch: (branch.get("type") == "null") != prefer_null)[:1]
    merged = dict(schema)
    for other in (target_of(schema, root), *schema.get("allOf", ()), *chosen):
        part = _merged(other, root, prefer_null, seen)
        merged = {**part, **merged}
        for keyword, combine in (("properties", dict.__or__), ("required", list.__add__)):
            if keyword in part:
                merged[keyword] = combine(part[keyword], merged[keyword])
    return merged


def _example_type(schema: _Schema, prefer_null: bool) -> str:
    if types := types_of(schema):
        return min(types, key=lambda name: (name == "null") != prefer_null)
    if "properties" in schema or "required" in schema:
        return "object"
    return "array" if "items" in schema or "prefixItems" in schema else "string"


def _example_number(schema: _Schema, variant: int) -> float:
    low = max(schema.get("minimum", -math.inf), schema.get("exclusiveMinimum", -math.inf))
    high = min(schema.get("maximum", math.inf), schema.get("exclusiveMaximum", math.inf))
    step = schema.get("multipleOf", 1)
    near = math.ceil(min(max(1 + variant, low), high) / step)
    for number in (near * step, (near + 1) * step, (near - 1) * step):
        if low <= number <= high and number not in (schema.get("exclusiveMinimum"), schema.get("exclusiveMaximum")):
            return number  # type: ignore[no-any-return]
    return float(low + high) / 2
