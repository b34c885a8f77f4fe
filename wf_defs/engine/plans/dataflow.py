"""Where a node's data comes from, as far as its templates tell."""

from collections.abc import Iterable, Iterator

from wf_defs.engine.plans.plan import Node, Plan, reached
from wf_defs.spec.merging import merged_fields
from wf_defs.spec.steps import ScoreStep, Step
from wf_defs.spec.templating.references import Reference, closing_templates, references, templates_in, templates_of

_READ_ONLY_TEMPLATES = ("prompt", "template", "read", "steps", "repeat", "call")


def takes_input(step: Step) -> bool:
    """Whether it works on its default input, or on its item, with no template that says so."""
    return step.kind not in _READ_ONLY_TEMPLATES and "input" not in step.model_fields_set


def names_read(node: Node, without: tuple[str, ...] = ()) -> set[Reference]:
    """By the node's own templates, but for those under these keys."""
    own = (each for each in templates_of(node.step) if each.where[0] not in without)
    templates = (*own, *closing_templates(node.step), *templates_in(node.section.env))
    return {name for template in templates for name in references(template)}


def earlier(node: Node) -> list[Node]:
    """The nodes that it waits for, however indirectly, in order. Also those before its blocks, and inside others."""
    nodes = earlier(node.holder) if node.holder else []
    for other in sorted(Plan.upstream(node.waits_for), key=lambda each: each.position):
        nodes += [*(other.inner.every_node() if other.inner else ()), other]
    return nodes


def sources(node: Node) -> list[Node]:
    """The nodes of its own plan whose outputs it reads."""
    if node.role == "end":
        assert node.block
        return [each for section in node.block.sections for each in section.nodes.values()]
    named = {name[:2] for each in node.with_inner() for name in names_read(each)}
    found = [
        other
        for other in earlier(node)
        if other.name
        and other.holder is node.holder
        and not named.isdisjoint([("steps",), ("steps", other.step.id), ("vars", other.step.variable)])
    ]
    roots, block = {name[0] for name in named}, node.section.block
    if "input" in roots or (node.step.for_each is None and (takes_input(node.step) or node.step.kind == "repeat")):
        found += filter(None, [node.previous or (block.start if block else None)])
    if "inputs" in roots and node.section.home.block:
        found.append(node.section.home.block.start)
    return found


def all_sources(node: Node) -> set[Node]:
    return reached(sources(node), sources)


def measured_by(score: Node) -> Iterator[Node]:
    """The nodes whose answers a score judges. One that makes the wanted values is not among them."""
    assert isinstance(score.step, ScoreStep)
    got, want, before = roots_of(score.step.score.got), roots_of(score.step.score.want), all_sources(score)
    asked = roots_of(merged_fields(each.step for each in before if each.step.kind == "prompt"))
    for node in before:
        own = roots_of(merged_fields([node.step]))
        if own & got or not (own & want or got <= asked):
            yield node


def roots_of(fields: Iterable[str]) -> set[str]:
    return {field.partition(".")[0].casefold() for field in fields}
