"""A pipeline laid out as nodes, one for each op: rounds are unrolled and called pipelines are laid in."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from wf_defs.spec.links import links
from wf_defs.spec.merging import merged_fields
from wf_defs.spec.pipeline import Pipeline
from wf_defs.spec.steps import BlockStep, CallStep, RepeatStep, Step, StepsStep
from wf_defs.spec.templating.references import closing_templates, looks_up_by_index, templates_of
from wf_resources.values import Json

Role = Literal["step", "start", "until", "end"]
"""A `repeat` or `call` has a `start` node, an `end` node that holds its outcome, and an `until` for each round."""


@dataclass(eq=False)
class Section:
    """One list of steps, run once: the pipeline's, a called pipeline's, or a round's."""

    pipeline: Pipeline
    key: str = ""
    """What its nodes' keys start with."""
    name: str = ""
    """What their names in the result start with."""
    block: Block | None = None
    round: int | None = None
    last: Section | None = None
    nodes: dict[str, Node] = field(default_factory=dict)
    """By step id, the node that holds the step's outcome."""
    until: Node | None = None
    holder: Node | None = None
    """The step for each of whose items it is run."""

    @property
    def outer(self) -> Section | None:
        """The section whose steps this one's can also name."""
        return self.block.start.section if self.block and self.round else None

    @property
    def home(self) -> Section:
        """The section of the pipeline that this one is part of."""
        return self.outer.home if self.outer else self

    @property
    def env(self) -> dict[str, Json]:
        """The templates of the variables that all its steps get."""
        if self.holder and not self.block:
            return {**self.holder.section.env, **self.holder.step.env}
        return {**self.outer.env, **self.block.start.step.env} if self.block and self.outer else self.pipeline.env


@dataclass(eq=False)
class Block:
    """A `repeat` or a `call`, and what runs inside it."""

    start: Node
    end: Node
    sections: list[Section] = field(default_factory=list)


@dataclass(eq=False)
class Node:
    key: str
    role: Role
    step: Step
    section: Section = field(repr=False)
    waits_for: list[Node] = field(default_factory=list, repr=False)
    previous: Node | None = field(default=None, repr=False)
    """Whose output is its default input."""
    block: Block | None = field(default=None, repr=False)
    """The block that it starts, ends or judges."""
    position: int = 0
    inner: Plan | None = field(default=None, repr=False)
    """For a block with `for_each`: what each item goes through."""

    @property
    def holder(self) -> Node | None:
        return self.section.holder

    @property
    def steers(self) -> bool:
        """Whether it is a decision of a `repeat`, `call` or `approve`, and no work."""
        return self.role != "step" or self.step.kind == "approve"

    @property
    def name(self) -> str | None:
        """Its step's name in the result, if it holds the step's outcome."""
        return self.step_name if self.role in ("step", "end") else None

    @property
    def is_listed(self) -> bool:
        """Whether the result has it as a step. The `repeat` or `call` of one item is no step of its own."""
        return self.name is not None and not (self.holder and self.name == self.holder.name)

    @property
    def step_name(self) -> str:
        section = self.block.start.section if self.block else self.section
        return section.name + self.step.id

    def with_inner(self) -> list[Node]:
        """This node, and those that its items go through."""
        return [self, *(self.inner.every_node() if self.inner else ())]

    def with_blocks(self) -> list[Node]:
        """This node, and the start of each block that it lies in, from the innermost outward."""
        further = self.holder.with_blocks() if self.holder else []
        return [self, *(block.start for block in self.enclosing()), *further]

    def enclosing(self) -> Iterator[Block]:
        """The blocks around it in its own plan, from the innermost outward."""
        block = self.section.block
        while block:
            yield block
            block = block.start.section.block


class Plan:
    def __init__(
        self, pipeline: Pipeline, find_pipeline: Callable[[str], Pipeline], holder: Node | None = None
    ) -> None:
        """With a `holder`: the plan of one of that step's items."""
        self.pipeline, self.holder = pipeline, holder
        self.root = (
            Section(pipeline, f"{holder.key}[].", holder.section.name, holder=holder) if holder else Section(pipeline)
        )
        self.nodes: dict[str, Node] = {}
        """In the file's order."""
        self._find_pipeline = find_pipeline
        self._lay_out(self.root, _for_one_item(holder.step) if holder else pipeline.steps, opened_by=None)
        self._first_nodes = {node.step_name: node for node in reversed(list(self.every_node()))}
        self.steps = {node.step_name: self._first_nodes[node.step_name].step for node in self.every_node()}
        """By their names in the result, in the file's order."""
        self.index = {name: index for index, name in enumerate(self.steps)}

    @cached_property
    def has_checkout(self) -> bool:
        return any(node.step.kind == "checkout" for node in self.every_node())

    def every_node(self) -> Iterator[Node]:
        """Also those that items go through."""
        for node in self.nodes.values():
            yield from node.with_inner()

    @cached_property
    def every_key(self) -> list[str]:
        return [node.key for node in self.every_node()]

    @cached_property
    def budgets(self) -> dict[str, tuple[str, dict[str, float]]]:
        """By what its nodes' keys start with: each pipeline that has a budget, as its caller's name and its limits."""
        homes = {node.section.home for node in self.nodes.values() if node.section.home.block or not self.holder}
        limits = {home: home.pipeline.budget.model_dump(exclude_none=True) for home in homes if home.pipeline.budget}
        return {home.key: (home.name.rstrip("."), own) for home, own in limits.items() if own}

    @cached_property
    def pairs_by_index(self) -> bool:
        """Whether an item may find its counterpart in the list of another `for_each` by its `index`."""
        steps = self.steps.values()
        templates = (template for step in steps for template in (*templates_of(step), *closing_templates(step)))
        return sum(step.for_each is not None for step in steps) > 1 and any(map(looks_up_by_index, templates))

    def merged_before(self, node: Node) -> set[str]:
        """The fields that other steps lay over rows."""
        return merged_fields(step for name, step in self.steps.items() if name != node.step_name)

    def waits_for(self, name: str) -> list[str]:
        """The steps that a step waits for, by their names in the result. Rounds count as one."""
        first = self._first_nodes[name]
        return list(dict.fromkeys(other.step_name for other in first.waits_for))

    @staticmethod
    def upstream(nodes: Iterable[Node]) -> set[Node]:
        """These nodes, and all that one of them waits for, however indirectly."""
        return reached(nodes, lambda node: node.waits_for)

    def downstream(self, nodes: Iterable[Node]) -> set[Node]:
        """These nodes, and all that wait for one of them, however indirectly."""
        return reached(nodes, lambda node: self._followers.get(node, ()))

    @cached_property
    def _followers(self) -> dict[Node, list[Node]]:
        followers: dict[Node, list[Node]] = {}
        for node in self.nodes.values():
            for other in node.waits_for:
                followers.setdefault(other, []).append(node)
        return followers

    def _lay_out(self, section: Section, steps: Sequence[Step], opened_by: Node | None) -> None:
        first_nodes = {}
        for step in steps:
            if isinstance(step, RepeatStep | CallStep) and step.for_each is None:
                block = self._lay_out_block(section, step)
                first_nodes[step.id], section.nodes[step.id] = block.start, block.end
            else:
                node = self._add(Node(section.key + step.id, "step", step, section))
                first_nodes[step.id] = section.nodes[step.id] = node
                if isinstance(step, BlockStep):
                    node.inner = Plan(section.pipeline, self._find_pipeline, node)
        for step_id, link in links(steps).items():
            node = first_nodes[step_id]
            node.waits_for = [section.nodes[other] for other in link.waits_for]
            node.previous = section.nodes[step_id].previous = section.nodes[link.previous] if link.previous else None
            if opened_by and not node.waits_for:
                node.waits_for = [opened_by]

    def _lay_out_block(self, section: Section, step: RepeatStep | CallStep) -> Block:
        key = section.key + step.id
        start, end = self._add(Node(f"{key}:start", "start", step, section)), Node(key, "end", step, section)
        block = start.block = end.block = Block(start, end)
        if isinstance(step, CallStep):
            called = self._find_pipeline(step.call)
            inner = Section(called, f"{key}.", f"{section.name}{step.id}.", block, holder=self.holder)
            self._lay_out(inner, called.steps, opened_by=start)
            block.sections.append(inner)
            end.waits_for = list(inner.nodes.values())
        else:
            opener, last = start, None
            for number in range(1, step.repeat.max + 1):
                last = Section(
                    section.pipeline, f"{key}[{number}].", section.name, block, number, last, holder=self.holder
                )
                self._lay_out(last, step.repeat.steps, opened_by=opener)
                judge = Node(f"{key}[{number}]:until", "until", step, last, list(last.nodes.values()), block=block)
                opener = last.until = self._add(judge)
                block.sections.append(last)
            end.waits_for = [opener]
        self._add(end)
        return block

    def _add(self, node: Node) -> Node:
        node.position = len(self.nodes)
        self.nodes[node.key] = node
        return node


def reached(nodes: Iterable[Node], next_to: Callable[[Node], Iterable[Node]]) -> set[Node]:
    """These nodes, and all that any number of steps along `next_to` lead to."""
    found, pending = set(), list(nodes)
    while pending:
        if (node := pending.pop()) not in found:
            found.add(node)
            pending += next_to(node)
    return found


def _for_one_item(step: Step) -> Sequence[Step]:
    """All that a `repeat` or `call` says of its items and its output stays with the step that has the `for_each`."""
    if isinstance(step, StepsStep):
        return step.steps
    if isinstance(step, CallStep):
        return [CallStep.model_validate({"id": step.id, "call": step.call, "with": step.arguments})]
    assert isinstance(step, RepeatStep)
    return [RepeatStep(id=step.id, repeat=step.repeat)]
