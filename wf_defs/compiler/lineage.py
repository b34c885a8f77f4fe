"""Which assets a step's asset is made from."""

from collections.abc import Iterator

from wf_defs.engine.plans.plan import Node, Plan
from wf_defs.spec.asset_reads import asset_reads
from wf_defs.spec.links import own_references


def upstream_assets(plan: Plan, node: Node) -> list[tuple[str, ...]]:
    """Gives the keys of the assets that it is made from. It looks through steps that keep no output."""
    found: dict[tuple[str, ...], None] = {}
    for each in (node, *hidden_sources(plan, node)):
        reads = asset_reads([inner.step for inner in each.with_inner() if inner.step.kind == "read"])
        found.update(dict.fromkeys(tuple(key.split("/")) for _, key in reads))
        for source in filter(is_asset, _sources(plan, each)):
            found[plan.pipeline.name, *source.step_name.split(".")] = None
    return list(found)


def hidden_sources(plan: Plan, node: Node) -> list[Node]:
    """The nodes between it and the assets that it is made from."""
    found = [node]
    for each in found:
        found += dict.fromkeys(other for other in _sources(plan, each) if not (is_asset(other) or other in found))
    return found[1:]


def is_asset(node: Node) -> bool:
    return bool(node.name and node.step.save_output)


def _sources(plan: Plan, node: Node) -> Iterator[Node]:
    if node.role == "end" and node.block:
        # All rounds make the same assets. Links from one round to the next would be cycles.
        inner = node.block.sections[0].nodes.values()
        awaited = {other for each in inner for other in (each.block.start if each.block else each).waits_for}
        yield from (each for each in inner if each not in awaited)
        return
    if node.role == "start" and node.step.kind == "repeat":
        # It also waits for all that its steps read, and each of those has its own link.
        own = [node.section.nodes[step_id] for step_id in node.step.needs or () if step_id in node.section.nodes]
        yield from (each for each in node.waits_for if each in own or each is node.previous or each.role == "start")
    else:
        yield from node.waits_for
    yield from _read_across_blocks(plan, node)


def _read_across_blocks(plan: Plan, node: Node) -> Iterator[Node]:
    """A step waits only for its siblings, but may read a step inside a `repeat`, or outside its own."""
    read = {reference[:2] for reference in own_references(node.step)}
    home = node.section.home
    if ("inputs",) in {name[:1] for name in read} and home.block:
        yield home.block.start
    named = [
        other
        for other in plan.nodes.values()
        if other.name
        and other.section.home is home
        and read & {("steps", other.step.id), ("vars", other.step.variable)}
    ]
    if named:
        before = plan.upstream([node]) - {node}
        yield from (other for other in named if other in before and _in_first_round(other))


def _in_first_round(node: Node) -> bool:
    return node.section.last is None and all(block.start.section.last is None for block in node.enclosing())
