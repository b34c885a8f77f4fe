"""The names that a step's templates see. Each is rebuilt from the journal when it is first read."""

import re
from collections.abc import Callable, Iterator, Mapping
from datetime import UTC, datetime
from functools import partial

from wf_defs.engine.plans.plan import Node, Section
from wf_defs.engine.runs.flow import Flow
from wf_defs.engine.runs.targets import target_of
from wf_defs.spec.steps import PromptStep, RepeatStep, Step, StoreStep
from wf_defs.spec.templates import render, render_lazily
from wf_defs.spec.templating.lazy import Layer, Lazy
from wf_defs.spec.templating.placeholder import Placeholder
from wf_defs.spec.templating.references import references, templates_in
from wf_defs.steps.base import Scope
from wf_defs.steps.secret_scope import with_masked_secrets
from wf_resources.journal.records import Position
from wf_resources.storage.state import FOLDER
from wf_resources.values import Json, digest, is_within

_RECORDED_BYTES = 4096


def item_folder(node: Node, position: Position) -> str:
    """The name of an item's own workspace. It is the same in every round and leg, and when rows have moved."""
    return f"{re.sub(r'[^A-Za-z0-9_]', '-', node.step_name)[:80]}-{digest([node.step_name, position.place])[:12]}"


class Names:
    """The scope at one node, or with no node at the end of a section."""

    def __init__(self, flow: Flow, section: Section, node: Node | None = None) -> None:
        self.flow, self._run, self._records, self._section, self._node = flow, flow.run, flow.steps, section, node
        self._is_simulated = False
        # A called pipeline sees nothing of its caller.
        self._outside = flow.around[1] if flow.around and section.home is flow.plan.root else None
        sources: dict[str, Callable[[], Json]] = {
            "inputs": self._inputs,
            "steps": lambda: self._over_outside("steps", self._steps(self._visible_sections())),
            "vars": lambda: self._over_outside("vars", self._variables()),
            "stores": self._stores,
            "run": self._whereabouts,
            "input": lambda: self._input(self.scope),
            "env": lambda: self._environment(self.scope),
        }
        if (outside := self._outside) is not None:
            shared = (
                name for name in ("inputs", "item", "index", "round", "last", *_aliases(section)) if name in outside
            )
            sources.update({name: partial(outside.__getitem__, name) for name in shared})
        if section.round:
            sources["round"] = lambda: section.round
            sources["last"] = lambda: self._steps([section.last]) if section.last else None
        self.scope: Lazy = Lazy(sources)
        step = node.step if node else None
        self._alias = step.alias if step else None
        read = {name[:2] for template in templates_in(step and step.input) for name in references(template)}
        self.input_varies = any(name[0] in ("item", "index", self._alias) for name in read) and bool(
            step and step.for_each is not None
        )
        self._input_counts_attempts = ("run", "attempt") in read
        self._has_env = bool(step and step.env)

    @property
    def simulated(self) -> bool:
        """Whether anything that was read is made up by a preview."""
        return self._is_simulated or (self.flow.around is not None and self.flow.around[0].simulated)

    @simulated.setter
    def simulated(self, is_simulated: bool) -> None:
        self._is_simulated = is_simulated

    def for_item(self, item: Json, index: int) -> Scope:
        names = {"item": item, "index": index, self._alias: item} if self._alias else {"item": item, "index": index}
        return self._adding(names, self.scope, changes_input=self.input_varies)

    def for_attempt(self, scope: Scope, number: int) -> Scope:
        if number == 1:
            return scope
        names = {"run": Layer({"attempt": number}, scope["run"])}
        return self._adding(names, scope, changes_input=self._input_counts_attempts)

    def _adding(self, names: Scope, under: Scope, *, changes_input: bool) -> Scope:
        """`input` and `env` are templates themselves, so they may have to be rendered again."""
        scope = Layer(names, under)
        if not (changes_input or self._has_env):
            return scope
        own = {"env": lambda: self._environment(whole)}
        if changes_input:
            own["input"] = lambda: self._input(whole)
        whole: Scope = Layer(Lazy(own), scope)
        return whole

    def as_read(self) -> dict[str, Json]:
        """What the templates have read, as JSON for the journal. A large value stays in its artifact."""
        self.scope["inputs"]
        return dict(_loaded(self.scope))

    def variable_sources(self) -> dict[str, Node]:
        """For each variable of this pipeline that has been set, the step that set it last."""
        nodes = [node for node in self.flow.plan.nodes.values() if node.section.home is self._section.home]
        return {
            node.step.variable: node
            for node in reversed(self._by_recency(nodes))
            if node.name and node.step.variable and self._records.status(node) == "succeeded"
        }

    def writes_to(self, store: str) -> str:
        """Names what the steps before this one wrote to the store. Only a change in that is a change of input."""
        before = self.flow.plan.upstream(self._node.waits_for if self._node else self._section.nodes.values())
        writers = [node for node in before if node.name and _writes(node, store)]
        done = [self._records.record(node) for node in writers if self._records.status(node) == "succeeded"]
        own = sorted(record.fingerprint or "" for record in done)
        return digest([*own, self.flow.around[0].writes_to(store)] if self.flow.around else own)

    def _over_outside(self, name: str, own: Lazy) -> Mapping[str, Json]:
        return own if self._outside is None else Layer(own, self._outside[name])

    def _by_recency(self, nodes: list[Node]) -> list[Node]:
        # A step below may happen to be done already, but those above are the ones that were waited for.
        here = self._node.position if self._node else len(self.flow.plan.nodes)
        return sorted(nodes, key=lambda node: (node.position >= here, -node.position))

    def _output(self, node: Node | None) -> Json:
        record = node and self._records.current(node)
        self.simulated |= bool(record and record.simulated)
        return node and self._records.output(node)

    def _inputs(self) -> Json:
        block = self._section.home.block
        return self._output(block.start) if block else self._run.inputs

    def _visible_sections(self) -> list[Section]:
        sections = [self._section]
        while outer := sections[-1].outer:
            sections.append(outer)
        return sections

    def _steps(self, sections: list[Section]) -> Lazy:
        nodes = {node.step.id: node for section in reversed(sections) for node in self._nodes_of(section)}
        return Lazy({step_id: partial(self._step, node) for step_id, node in nodes.items()})

    def _nodes_of(self, section: Section) -> Iterator[Node]:
        for node in section.nodes.values():
            yield node
            if node.block and isinstance(node.step, RepeatStep):
                yield from self._nodes_of(self._records.last_round(node.block.sections))

    def _step(self, node: Node) -> Lazy:
        record = self._records.current(node)
        has_diff = self._run.plan.has_checkout and (target_of(self._run, node) or [None])[0] == "workspace"
        has_diff = has_diff and node.step.kind != "push"
        return Lazy(
            {
                "output": partial(self._output, node),
                "status": partial(self._records.status, node),
                "error": lambda: record and record.error,
                **({"diff": partial(self._diff, node)} if has_diff else {}),
            }
        )

    def _diff(self, node: Node) -> Json:
        if self._records.status(node) not in ("succeeded", "failed"):
            return None
        if self._run.options.preview:
            self.simulated = True
            return Placeholder()
        return self._run.checkouts.diff_of(node.key, self.flow.position.place)

    def _variables(self) -> Lazy:
        return Lazy({name: partial(self._output, node) for name, node in self.variable_sources().items()})

    def _stores(self) -> Lazy:
        def store(name: str) -> Lazy:
            schema = self._run.services.config.stores[name].json_schema
            return Lazy({"data": partial(self._store_data, name), "schema": lambda: schema})

        return Lazy({name: partial(store, name) for name in self._run.services.config.stores})

    def _store_data(self, name: str) -> Json:
        """On a resume, the store as this step first saw it: what the run itself wrote since is no change of input."""
        run, node = self._run, self._node
        if self.flow.around and not any(_writes(each, name) for each in self.flow.plan.nodes.values()):
            return self.flow.around[0].scope["stores"][name]["data"]
        if node is None and not self.flow.around:
            return run.services.secrets.mask(run.services.stores.data(name))
        # A block's `output` has no node, and keeps what it saw with the last step.
        reader, entry = (node, name) if node else (list(self._section.nodes.values())[-1], f"{name}:output")
        record, writes = self.flow.kept_record(reader), self.writes_to(name)
        writes_then, ref = record.snapshots.get(entry, (None, None))
        if ref and writes_then == writes and run.storage.artifacts.exists(ref):
            return run.steps.content(ref)
        data = run.services.secrets.mask(run.services.stores.data(name))
        record.snapshots[entry] = writes, run.steps.store(run.steps.artifact(f"{reader.key}:{name}", data))
        run.steps.save(record)
        return data

    def _whereabouts(self) -> Lazy:
        run = self._run
        return Lazy(
            {
                "id": lambda: run.id,
                "date": lambda: datetime.fromtimestamp(run.record.started, UTC).date().isoformat(),
                "pipeline": lambda: self._section.pipeline.name,
                "step": lambda: self._node and self._node.step.id,
                "attempt": lambda: 1,
                "failed": lambda: self.flow.failed,
                "project": lambda: str(run.services.project),
                "workspace": self._workspace,
                "files": self._files,
            }
        )

    def _workspace(self) -> str:
        folder = self._run.services.project / FOLDER / "runs" / self._run.id
        folder /= f"items/{self.flow.folder}" if self.flow.folder else "workspace"
        folder.mkdir(parents=True, exist_ok=True)
        return str(folder)

    def _files(self) -> Json:
        files: dict[str, Json] = dict(self.flow.around[1]["run"]["files"]) if self.flow.around else {}
        for node in reversed(self._by_recency(list(self.flow.plan.nodes.values()))):
            if self._records.status(node) == "succeeded":
                files.update(self._records.record(node).files)
        return self._run.storage.artifacts.file_paths(files)

    def _input(self, scope: Scope) -> Json:
        node = self._node
        if node is None or node.role == "until":
            return self._output(list(self._section.nodes.values())[-1])
        step = node.step
        if step.input == "previous_step":
            return self._previous(node)
        if step.input == "pipeline_input":
            return self.scope["inputs"]
        if step.input == "store_data":
            return self.scope["stores"][self._default_store(step)]["data"]
        if step.input == "step_prompt":
            return step.prompt if isinstance(step, PromptStep) else None
        return render_lazily(step.input, Layer(Lazy({"input": partial(self._previous, node)}), scope))

    def _default_store(self, step: Step) -> str | None:
        return self._section.pipeline.store or (step.store.name if isinstance(step, StoreStep) else step.save_to)

    def _previous(self, node: Node) -> Json:
        if node.previous:
            return self._output(node.previous)
        if node.section.block and node.section.round:
            start = node.section.block.start
            around = Names(self.flow, start.section, start)
            value = around.scope["input"]
            self.simulated |= around.simulated
            return value
        return self.scope["inputs"] if self._outside is None else self._outside["input"]

    def _environment(self, scope: Scope) -> Lazy:
        def rendered(templates: dict[str, Json], below: Scope) -> Lazy:
            def value(name: str) -> Json:
                # A variable sees the others, and under its own name the one that it replaces.
                others = Lazy({other: partial(value, other) for other in templates if other != name})
                visible = Layer({"env": Layer(others, below)}, scope)
                return render(templates[name], with_masked_secrets(visible, self._run.services))

            return Lazy({name: partial(value, name) for name in templates})

        shared = self._section.env
        return rendered({**shared, **(self._node.step.env if self._node else {})}, rendered(shared, {}))


def _aliases(section: Section) -> list[str]:
    """The names that `as` gives to the items around a section."""
    return [each.step.alias for each in section.holder.with_blocks() if each.step.alias] if section.holder else []


def _writes(node: Node, store: str) -> bool:
    step = node.step
    if node.inner and any(_writes(each, store) for each in node.inner.nodes.values()):
        return True
    return step.save_to == store or (isinstance(step, StoreStep) and step.store.name == store and step.store.writes)


def _loaded(names: Lazy) -> Iterator[tuple[str, Json]]:
    for name, value in list(names.loaded.items()):
        if isinstance(value, Lazy):
            yield name, dict(_loaded(value))
        else:
            yield name, value if is_within(value, _RECORDED_BYTES) else "<too large to repeat here>"
