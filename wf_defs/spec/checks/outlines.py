"""What is known of a value before it exists. None stands for a value of which nothing is known."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeAlias

from wf_defs.spec.shapes.schemas import target_of, types_of
from wf_resources.values import Json

_DEEPEST = 8
_WIDENING = {"allOf", "anyOf", "oneOf", "if", "patternProperties", "dependentSchemas", "prefixItems"}


@dataclass(frozen=True)
class MappingOf:
    fields: Mapping[str, Outline]
    owner: str
    """Whose fields they are, as a message names it."""
    is_closed: bool = True
    noun: str = "field"
    any_case: bool = False
    """It has a file's columns, which are found in any letter case."""


@dataclass(frozen=True)
class ListOf:
    element: Outline


@dataclass(frozen=True)
class Pair:
    """A group of `groupby`: its value, and its rows."""

    rows: ListOf


@dataclass(frozen=True)
class SomeText:
    advice: str = ""
    values: tuple[str, ...] = ()
    """All that it may be, where that is known."""


@dataclass(frozen=True)
class Absent:
    """A name that exists, but not here."""

    reason: str


Outline: TypeAlias = MappingOf | ListOf | Pair | SomeText | Absent | None


def element_of(outline: Outline) -> Outline:
    return outline.element if isinstance(outline, ListOf) else None


def overlaid(under: Outline, over: Outline) -> Outline:
    """The fields of both."""
    if isinstance(under, MappingOf) and isinstance(over, MappingOf):
        is_closed, any_case = under.is_closed and over.is_closed, under.any_case or over.any_case
        return MappingOf({**under.fields, **over.fields}, over.owner, is_closed, any_case=any_case)
    return MappingOf(over.fields, over.owner, is_closed=False) if isinstance(over, MappingOf) else None


def outline_of_schema(schema: Json, owner: str, *, lists_all: bool = False) -> Outline:
    """`lists_all`: there will be no fields but those listed, although the schema allows more."""

    def outline(part: Json, depth: int) -> Outline:
        if not isinstance(part, dict) or depth > _DEEPEST or not _WIDENING.isdisjoint(part):
            return None
        if "$ref" in part:
            return None if "properties" in part else outline(target_of(part, schema), depth + 3)
        if (values := part.get("enum")) and all(isinstance(value, str) for value in values):
            return SomeText(values=tuple(values))
        types = set(types_of(part) or ["object"]) - {"null"}
        if types == {"object"} and part.get("properties"):
            fields: dict[str, Outline] = dict.fromkeys([*part["properties"], *part.get("required", ())])
            fields.update({name: outline(each, depth + 1) for name, each in part["properties"].items()})
            others = part.get("additionalProperties", True)
            return MappingOf(fields, owner, others is False or (lists_all and others is True))
        if types == {"array"}:
            return ListOf(outline(part.get("items"), depth + 1))
        return SomeText() if types == {"string"} else None

    return outline(schema, 0)
