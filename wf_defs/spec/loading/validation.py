"""Fits what a user wrote to a model, says in plain words what does not fit, and keeps the rest."""

import difflib
from collections.abc import Collection, Iterable
from itertools import pairwise
from typing import Any, TypeVar, get_args, get_origin

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from wf_defs.spec.loading.document import Where, YamlFile
from wf_defs.spec.templating.data import choices, kind_of
from wf_resources.secrets import VARIABLE
from wf_resources.values import Json

M = TypeVar("M", bound=BaseModel)

_AGENT_KEYS = ("model", "provider", "temperature", "max_tokens", "params")
_IN_OTHER_TOOLS = {
    **dict.fromkeys(("depends_on", "deps", "after"), "needs"),
    **dict.fromkeys(("when", "condition"), "if"),
    **dict.fromkeys(("loop", "map", "with_items"), "for_each"),
    **dict.fromkeys(("output", "outputs", "response_format"), "fields"),
}
_EXPECTED = {
    "string": "text",
    "int": "a whole number",
    "float": "a number",
    "finite": "a number",
    "bool": "true or false",
    "list": "a list",
    "tuple": "a list",
    "dict": "a mapping",
    "model": "a mapping",
}


def keys_of(model: type[BaseModel]) -> list[str]:
    return [field.alias or name for name, field in model.model_fields.items()]


def nearest(name: str, known: Iterable[str]) -> str | None:
    return next(iter(difflib.get_close_matches(name.lower(), list(known), n=1, cutoff=0.7)), None)


def unknown(noun: str, name: str, known: Iterable[str]) -> str:
    return f'there is no {noun} "{name}".{choices(name, known, f"The {noun}s are")}'


def validate(
    model: type[M], data: Json, document: YamlFile, where: Where, subject: str, unknowable: Collection[str] = ()
) -> M | None:
    """Reports each mistake, then tries again without it. None if the model cannot do without.

    The values of `unknowable` keys hold templates, so they are not judged.
    """
    is_first_try = True
    while True:
        try:
            return model.model_validate(data)
        except ValidationError as failure:
            errors: dict[Where, list[ErrorDetails]] = {}
            for error in failure.errors(include_url=False):
                errors.setdefault(_place_of(error, data), []).append(error)
        repaired = data
        meant = {(*place[:-1], _meant(model, place, data)) for place in errors if _is(errors[place], "extra_forbidden")}
        for place in sorted(errors, key=lambda place: [str(part).zfill(9) for part in place], reverse=True):
            # Of a union's branches, the one that got furthest is the one that was meant.
            if any(len(other) > len(place) and other[: len(place)] == place for other in errors) and place:
                continue
            found = errors[place]
            is_absent = _is(found, "missing")
            is_left_empty = found[0]["input"] is None and _is_optional(model, place)
            is_unknowable = bool(place) and place[0] in unknowable and not _is(found, "extra_forbidden")
            if is_first_try and not is_left_empty and not is_unknowable and not (is_absent and place in meant):
                document.report((*where, *place), f"{subject}: {_describe(model, place, found)}".removeprefix(": "))
            new_key = _meant(model, place, data) if _is(found, "extra_forbidden") else None
            if place and not (is_absent and place in meant):
                repaired = _without(repaired, place[:-1] if is_absent else place, new_key)
        if repaired is data or repaired is None:
            return None
        data, is_first_try = repaired, False


def _is(errors: list[ErrorDetails], kind: str) -> bool:
    return errors[0]["type"] == kind


def _place_of(error: ErrorDetails, data: Json) -> Where:
    """The error's location, less the names of union branches that pydantic puts in it."""
    place: list[str | int] = []
    for part in error["loc"]:
        if (isinstance(data, dict) and part in data) or (isinstance(data, list) and part in range(len(data))):
            place.append(part)
            data = data[part]  # type: ignore[index]
    return (*place, error["loc"][-1]) if error["type"] == "missing" else tuple(place)


def _without(data: Json, place: Where, new_key: str | None) -> Json:
    if not place or not isinstance(data, dict | list):
        return None
    copy: Any = data.copy()
    if place[0] not in (copy if isinstance(copy, dict) else range(len(copy))):
        return data
    if len(place) > 1:
        copy[place[0]] = _without(copy[place[0]], place[1:], new_key)
    elif new_key:
        copy[new_key] = copy.pop(place[0])
    else:
        del copy[place[0]]
    return copy


def _owner(model: type[BaseModel], place: Where) -> type[BaseModel]:
    """The model that holds the last key of the place."""
    for part, following in pairwise(place):
        pending = [field.annotation for name, field in model.model_fields.items() if (field.alias or name) == part]
        for annotation in pending:
            if isinstance(annotation, type) and issubclass(annotation, BaseModel):
                model = annotation
                break
            if isinstance(following, int) or get_origin(annotation) is not list:
                pending.extend(get_args(annotation))
    return model


def _is_optional(model: type[BaseModel], place: Where) -> bool:
    fields = _owner(model, place).model_fields.items()
    return any((field.alias or name,) == place[-1:] and not field.is_required() for name, field in fields)


def _meant(model: type[BaseModel], place: Where, data: Json) -> str | None:
    for part in place[:-1]:
        data = data[part]
    return _key_for(str(place[-1]), [key for key in keys_of(_owner(model, place)) if key not in data])


def _key_for(written: str, keys: list[str]) -> str | None:
    return _IN_OTHER_TOOLS[written] if _IN_OTHER_TOOLS.get(written) in keys else nearest(written, keys)


def _describe(model: type[BaseModel], place: Where, errors: list[ErrorDetails]) -> str:
    name = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in place).lstrip(".")
    name = f"`{name}`" if name else "it"
    error, value = errors[0], errors[0]["input"]
    if _is(errors, "missing"):
        return f"{name} is missing."
    if _is(errors, "extra_forbidden"):
        key, keys = str(place[-1]), keys_of(_owner(model, place))
        if key in _AGENT_KEYS and "prompt" in keys:
            return f"{name} is a setting of an agent. Add one under `agents` in wf.yaml, and name it as `agent`."
        if near := _key_for(key, keys):
            return f'there is no key {name}. Did you mean "{near}"?'
        advice = " Inside {…}, put quotes around text that holds a comma." if value is None else ""
        return f"there is no key {name}.{advice} The keys are: {', '.join(keys)}."
    if _is(errors, "value_error"):
        return f"{name}: {str(error['ctx']['error']).rstrip('.')}."
    if isinstance(value, str) and VARIABLE.search(value):
        return f"{name} cannot come from a variable: ${{VAR}} is read only in settings that are text. Write the value."
    if _is(errors, "literal_error") and len(errors) == 1:
        allowed = error["ctx"]["expected"].replace("'", "").replace(" or ", ", ").split(", ")
        return f'{name} cannot be "{value}".{choices(str(value), allowed, "It is one of")}'
    wanted = " or ".join(dict.fromkeys(map(_expected, errors)))
    if not any(each["type"].endswith(("_type", "_parsing")) for each in errors):
        return f"{name} must be {wanted}."
    advice = " Put quotes around it." if "text" in wanted and isinstance(value, int | float) else ""
    return f"{name} must be {wanted}, but it is {'empty' if value is None else kind_of(value)}.{advice}"


def _expected(error: ErrorDetails) -> str:
    kind, _, fault = error["type"].partition("_")
    if kind in _EXPECTED and fault in ("type", "parsing", "from_float", "number"):
        return _EXPECTED[kind]
    if kind == "too":
        return "longer" if fault == "short" else "shorter"
    return error["msg"].removeprefix("Input should be ")
