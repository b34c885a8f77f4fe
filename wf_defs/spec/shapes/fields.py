"""`fields`, the short way to write a shape."""

from collections.abc import Sequence

from wf_defs.spec.shapes.quotes import quote_schema
from wf_defs.spec.templating.data import choices
from wf_resources.errors import UsageError
from wf_resources.values import Json

FROM_DATA = "wf:allowed"
"""In a schema: the template, or the list with templates, that gives the allowed values."""
SCALARS = (str, int, float, bool, type(None))

_TYPES = ("string", "integer", "number", "boolean", "quote")
_OTHER_NAMES = {"str": "string", "text": "string", "int": "integer", "float": "number", "bool": "boolean"}
_TYPE_OF_VALUE = {str: "string", int: "integer", float: "number", bool: "boolean", type(None): "null"}

_Path = tuple[str | int, ...]


class FieldsError(UsageError):
    """`path` leads from `fields` to the mistake."""

    def __init__(self, path: _Path, message: str) -> None:
        super().__init__(message)
        self.path = path
        self.message = message


def schema_of_fields(fields: Json, cut_fields: Sequence[str] = ()) -> dict[str, Json]:
    """Objects are closed and all their fields required, which is what providers' strict modes ask for."""
    if isinstance(fields, dict) or (isinstance(fields, list) and len(fields) == 1 and isinstance(fields[0], dict)):
        return _schema(fields, (), cut_fields)
    raise FieldsError((), '`fields` maps names to types, such as {title: string, tags: "string[]"}.')


def _schema(field: Json, path: _Path, cut_fields: Sequence[str]) -> dict[str, Json]:
    match field:
        case str() if "{{" in field:
            return {FROM_DATA: field}
        case str():
            return _named_type(field.strip(), path, cut_fields)
        case dict() if field:
            properties = {str(name): _schema(part, (*path, name), cut_fields) for name, part in field.items()}
            return {
                "type": "object",
                "properties": properties,
                "required": [*properties],
                "additionalProperties": False,
            }
        case [dict() | list() as element]:
            return {"type": "array", "items": _schema(element, (*path, 0), cut_fields)}
        case [str() as name] if name in _TYPES:
            raise FieldsError(path, f'[{name}] would allow only the word "{name}". For a list, write "{name}[]".')
        case [*values] if any(isinstance(value, str) and "{{" in value for value in values):
            return {FROM_DATA: values}
        case [_, *_] if all(type(value) in _TYPE_OF_VALUE for value in field):
            return allowed_values(field)
    raise FieldsError(
        path, f"A field is {', '.join(_TYPES)}, TYPE[], a list of allowed values, nested fields, or [{{…}}]."
    )


def _named_type(name: str, path: _Path, cut_fields: Sequence[str]) -> dict[str, Json]:
    if name.endswith("?") and not name.endswith("??"):
        schema = _named_type(name[:-1], path, cut_fields)
        return {**schema, "type": [schema["type"], "null"]}
    if name.endswith("[]"):
        return {"type": "array", "items": _named_type(name[:-2], path, cut_fields)}
    if name not in _TYPES:
        advice = choices(_OTHER_NAMES.get(name.lower(), name), _TYPES, "The types are")
        raise FieldsError(path, f'"{name}" is not a type.{advice} Add [] for a list, and ? to allow null.')
    return quote_schema(cut_fields) if name == "quote" else {"type": name}


def allowed_values(values: list[Json]) -> dict[str, Json]:
    types = list(dict.fromkeys(_TYPE_OF_VALUE.get(type(value), "string") for value in values))
    distinct = list({(type(value), value): value for value in values}.values())
    return {"type": types[0] if len(types) == 1 else types, "enum": distinct}
