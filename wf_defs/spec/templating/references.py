"""Which templates a step holds, and which names they read."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass

from jinja2 import nodes
from pydantic import BaseModel

from wf_defs.spec.loading.document import Where
from wf_defs.spec.steps import BlockStep, RepeatStep, RunStep, Step
from wf_defs.spec.steps.base import fields_by_key
from wf_defs.spec.templates import TemplateSyntax, is_template, parse_expression, parse_template
from wf_resources.values import Json

Reference = tuple[str, ...]
"""A name and the fields that are spelled out after it, such as ("steps", "label", "output")."""

_EXPRESSIONS = {"condition", "for_each", "where", "expect"}
_SHARED_TEMPLATES = {"input", "env", "workspace", "files", "fields", *_EXPRESSIONS}
_NEVER_RENDERED = {"agent", "python", "repeat", "call", "tools"}
_RENDERED_INSIDE = {"steps", "output"}


@dataclass(frozen=True, slots=True)
class Template:
    where: Where
    """Within its step."""
    text: str
    is_expression: bool = False


@functools.lru_cache(4096)
def parse(text: str, is_expression: bool) -> nodes.Node:
    """The tree is shared, so it must not be changed."""
    return nodes.Output([parse_expression(text)]) if is_expression else parse_template(text)


@functools.cache
def _rendered_keys(model: type[Step]) -> dict[str, str]:
    keys = fields_by_key(model)
    own = {name for key, name in keys.items() if name not in Step.model_fields and key not in _NEVER_RENDERED}
    own -= _RENDERED_INSIDE if issubclass(model, BlockStep) else set()
    return {key: name for key, name in keys.items() if name in own | _SHARED_TEMPLATES}


def templates_of(step: Step) -> Iterator[Template]:
    """The step's own, without those that are rendered inside it."""
    for key, name in _rendered_keys(type(step)).items():
        if not (value := getattr(step, name)):
            continue
        if key == "expect":
            yield from (Template((key, index), text, True) for index, text in enumerate(value))
        elif name in _EXPRESSIONS and isinstance(value, str):
            yield Template((key,), value, True)
        elif not (isinstance(step, RunStep) and key == "run" and isinstance(value, str)):
            yield from templates_in(value, (key,))


def until_of(step: RepeatStep) -> Iterator[Template]:
    if isinstance(step.repeat.until, str):
        yield Template(("repeat", "until"), step.repeat.until, True)


def closing_templates(step: Step) -> Iterator[Template]:
    """A block's own that see its inner steps: its `until` and its `output`."""
    if isinstance(step, RepeatStep):
        yield from until_of(step)
    if isinstance(step, BlockStep):
        yield from templates_in(step.output, ("output",))


def templates_in(value: Json, where: Where = ()) -> Iterator[Template]:
    if isinstance(value, str):
        if is_template(value):
            yield Template(where, value)
    elif isinstance(value, list):
        for index, part in enumerate(value):
            yield from templates_in(part, (*where, index))
    elif isinstance(value, dict | BaseModel):
        keys = (
            {name: each.alias for name, each in type(value).model_fields.items()}
            if isinstance(value, BaseModel)
            else {}
        )
        for name, part in dict(value).items():
            key = keys.get(name) or name
            yield from templates_in(key, (*where, key))
            yield from templates_in(part, (*where, key))


@functools.lru_cache(4096)
def references(template: Template) -> frozenset[Reference]:
    """Empty for a template that cannot be parsed."""
    try:
        return frozenset(_references(parse(template.text, template.is_expression), frozenset()))
    except TemplateSyntax:
        return frozenset()


def looks_up_by_index(template: Template) -> bool:
    """As in `steps.rows.output[index]`."""
    lookups = parse(template.text, template.is_expression).find_all(nodes.Getitem)
    return any(("index",) in _references(lookup.arg, frozenset()) for lookup in lookups)


def field_name(node: nodes.Node) -> str | None:
    """The name in `x.name` or `x["name"]`."""
    match node:
        case nodes.Getattr(attr=name) | nodes.Getitem(arg=nodes.Const(value=str() as name)):
            return name
    return None


def stored_names(target: nodes.Node) -> set[str]:
    return {name.name for name in (target, *target.find_all(nodes.Name)) if isinstance(name, nodes.Name)}


def _references(node: nodes.Node, local: frozenset[str]) -> Iterator[Reference]:
    child: nodes.Node
    fields: list[str] = []
    while (name := field_name(node)) is not None:
        fields.insert(0, name)
        node = node.node  # type: ignore[attr-defined]
    match node:
        case nodes.Name(ctx="load") if node.name not in local:
            yield (node.name, *fields)
        case nodes.Call(node=nodes.Getattr(attr="get", node=owner), args=[nodes.Const() as key, *rest]):
            for child in (nodes.Getitem(owner, key, "load"), *rest):
                yield from _references(child, local)
        case nodes.Call(node=nodes.Getattr(node=owner)):
            for child in (owner, *node.iter_child_nodes(exclude=("node",))):
                yield from _references(child, local)
        case _:
            if isinstance(node, nodes.For):
                for child in (node.iter, *node.else_):
                    yield from _references(child, local)
                local |= stored_names(node.target)
            for child in node.iter_child_nodes():
                yield from _references(child, local)
                if isinstance(child, nodes.Assign) and isinstance(node, nodes.Template | nodes.For):
                    local |= stored_names(child.target)


def path_of(reference: tuple[str, ...]) -> str:
    """The expression that gives a reference's value."""
    return reference[0] + "".join(f".{name}" if name.isidentifier() else f"[{name!r}]" for name in reference[1:])
