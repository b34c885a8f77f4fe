"""What a step is given for a row: the fields that it reads, the inputs that it names, and the bytes of its files."""

import contextlib
import hashlib
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from wf_defs.engine.plans.dataflow import all_sources, names_read, takes_input
from wf_defs.engine.plans.plan import Node
from wf_defs.spec.shapes.quotes import has_quotes
from wf_defs.spec.steps import PromptStep, ReadStep
from wf_defs.spec.templates import render
from wf_defs.spec.templating.data import in_other_case
from wf_defs.spec.templating.references import references, templates_in
from wf_defs.steps.base import Scope
from wf_resources.errors import TemplateError
from wf_resources.storage.corrections import canonical
from wf_resources.values import Json, digest, held, texts_in

_NOT_GIVEN = ("for_each", "where", "if", "expect", "examples")


def has_rows(node: Node) -> bool:
    return not node.steers and sum(each.step.for_each is not None for each in node.with_blocks()) == 1


def why_not_correctable(node: Node) -> str | None:
    if any(each.step.kind == "approve" for each in node.with_inner()):
        return "A correction never answers an approval. Correct a step before the `approve`, or use `wf approve`."
    if not has_rows(node):
        return "Only a step with `for_each`, or one directly inside a block with it, can be corrected."
    return None


class Reads:
    """Of a step that has rows. In a block, what the steps before it have read for it counts too."""

    def __init__(self, node: Node) -> None:
        self.holder = holder = node.holder or node
        """The step whose items the rows are."""
        self._item_names = {"item", holder.step.alias}
        self._fields: set[str] = set()
        self._is_whole = False
        self._inputs: set[tuple[str, ...]] = set()
        self._files: list[Json] = []
        self._has_unknown_files = False
        before = all_sources(node) if node.holder else ()
        for each in sorted({part for one in (node, *before) for part in one.with_inner()}, key=lambda each: each.key):
            self._add(each)

    @property
    def fields(self) -> list[str] | None:
        """None: the whole row."""
        return None if self._is_whole else sorted(self._fields)

    @property
    def has_files(self) -> bool:
        return bool(self._files or self._has_unknown_files)

    def inputs(self, known: Mapping[str, Json]) -> list[str]:
        return [name for name in known if () in self._inputs or (name,) in self._inputs]

    def files(self, scope: Scope, content: Callable[[str], str | None]) -> str | None:
        """`content` gives the digest of the file of this name."""
        if not self.has_files:
            return None
        names = list(texts_in(part_of(scope["item"], self.fields))) if self._has_unknown_files else []
        for template in self._files:
            with contextlib.suppress(TemplateError):  # The step itself says what is wrong.
                names += _paths_in(render(template, scope))
        return digest([each for each in map(content, names) if each])

    def _add(self, node: Node) -> None:
        step, holder = node.step, self.holder
        files = step.attach if isinstance(step, PromptStep) else None
        if isinstance(step, ReadStep):
            files = step.options.get("path")
        in_files = {name for each in templates_in(files) for name in references(each)}
        is_called = node is not holder and node.section.home.block is not None
        known = {*self._item_names, "index", "inputs"}
        if is_called or any(name[0] not in known for name in in_files):
            self._has_unknown_files |= bool(files)
        elif files:
            self._files.append(files)
        if is_called:
            return  # All that it sees comes through its call.
        named = names_read(node, (*_NOT_GIVEN, "attach"))
        if node is not holder and node.previous is None and (takes_input(step) or "input" in {n[0] for n in named}):
            own = {name for each in templates_in(holder.step.input) for name in references(each)}
            named |= own or {("item",)}
        elif node is holder and takes_input(step):
            named.add(("item",))
        if has_quotes(step.json_schema) and "input" not in step.model_fields_set:
            named.add(("item", step.quoting))
        if isinstance(step, PromptStep) and step.choose and step.choose.like is None:
            named.update(("item", name.partition(".")[0]) for name in step.choose.by)
        for name in in_files:
            is_row = len(name) == 1 and name[0] in self._item_names
            named |= {(*name, "path"), (*name, "page")} if is_row else {name}
        for root, *rest in named:
            if root in self._item_names:
                self._fields.update(rest[:1])
                self._is_whole |= not rest
            elif root == "inputs":
                self._inputs.add(tuple(rest[:1]))


def part_of(item: Json, fields: list[str] | tuple[str, ...] | None) -> Json:
    if fields is None or not isinstance(item, dict):
        return item
    spelt = ((name, name if name in item else in_other_case(name, item)) for name in fields)
    return {name: item[own] for name, own in spelt if own}


def input_digests(inputs: Json) -> dict[str, str]:
    return {name: digest(canonical(held(value)))[:16] for name, value in (inputs or {}).items()}


def bytes_of(path: Path) -> str | None:
    """None if it is no file."""
    with contextlib.suppress(OSError, ValueError):
        if path.is_file():
            with path.open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()
    return None


def _paths_in(value: Json) -> Iterator[str]:
    for each in value if isinstance(value, list) else [value]:
        if isinstance(each, list):
            yield from _paths_in(each)
        elif isinstance(name := each.get("path") if isinstance(each, dict) else each, str):
            yield name
