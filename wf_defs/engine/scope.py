"""The names that a step's templates see. Each is rebuilt from the journal when it is first read."""

import re
from collections.abc import Iterator
from functools import partial

from wf_defs.engine.plan import Frame, Node
from wf_defs.engine.run import Run
from wf_defs.spec.lazy import Layer, Lazy
from wf_defs.spec.steps import PromptStep, RepeatStep, Step, StoreStep
from wf_defs.spec.templates import render
from wf_defs.steps.base import Scope
from wf_defs.steps.secret_scope import with_masked_secrets
from wf_resources.state import FOLDER
from wf_resources.values import Json, encode, is_within

_RECORDED_BYTES = 4096
_NAMES_ITEM = re.compile(rb"(?<![\w.])(item|index)\b")


class Names:
    """The scope at one node, or with no node at the end of a frame."""

    def __init__(self, run: Run, frame: Frame, node: Node | None = None) -> None:
        self._run, self._ledger, self._frame, self._node = run, run.ledger, frame, node
        self.simulated = False
        """Whether anything that was read is made up by a preview."""
        sources = {
            "inputs": self._inputs,
            "steps": lambda: self._steps(self._visible_frames()),
            "vars": self._variables,
            "stores": self._stores,
            "run": self._whereabouts,
            "input": lambda: self._input(self.scope),
            "env": lambda: self._environment(self.scope),
        }
        if frame.round:
            sources["round"] = lambda: frame.round
            sources["last"] = lambda: self._steps([frame.last]) if frame.last else None
        self.scope: Lazy = Lazy(sources)
        step = node.step if node else None
        self.input_varies = bool(step and step.for_each is not None and _NAMES_ITEM.search(encode(step.input)))
        self._env_varies = bool(step and step.env and step.for_each is not None)

    def for_item(self, item: Json, index: int) -> Scope:
        scope = Layer({"item": item, "index": index}, self.scope)
        if not (self.input_varies or self._env_varies):
            return scope
        own = {"env": lambda: self._environment(whole)}
        if self.input_varies:
            own["input"] = partial(self._input, scope)
        whole: Scope = Layer(Lazy(own), scope)
        return whole

    @staticmethod
    def for_attempt(scope: Scope, number: int) -> Scope:
        return Layer({"run": Layer({"attempt": number}, scope["run"])}, scope) if number > 1 else scope

    def as_read(self) -> dict[str, Json]:
        """What the templates have read, as JSON for the journal. A large value stays in its artifact."""
        self.scope["inputs"]
        return dict(_loaded(self.scope))

    def variable_sources(self) -> dict[str, Node | None]:
        """For each variable of this pipeline, the step that set it last, if any has."""
        nodes = [node for node in self._run.plan.nodes.values() if node.frame.home is self._frame.home]
        sources: dict[str, Node | None] = {}
        for node in self._by_recency(nodes):
            if node.name and node.step.variable and not sources.get(node.step.variable):
                sources[node.step.variable] = node if self._ledger.status(node) == "succeeded" else None
        return dict(reversed(sources.items()))

    def _by_recency(self, nodes: list[Node]) -> list[Node]:
        # A step below may happen to be done already, but those above are the ones that were waited for.
        here = self._node.position if self._node else len(self._run.plan.nodes)
        return sorted(nodes, key=lambda node: (node.position >= here, -node.position))

    def _output(self, node: Node | None) -> Json:
        record = node and self._ledger.current(node)
        self.simulated |= bool(record and record.simulated)
        return node and self._ledger.output(node)

    def _inputs(self) -> Json:
        block = self._frame.home.block
        return self._output(block.start) if block else self._run.inputs

    def _visible_frames(self) -> list[Frame]:
        frames = [self._frame]
        while outer := frames[-1].outer:
            frames.append(outer)
        return frames

    def _steps(self, frames: list[Frame]) -> Lazy:
        nodes = {node.step.id: node for frame in reversed(frames) for node in self._nodes_of(frame)}
        return Lazy({step_id: partial(self._step, node) for step_id, node in nodes.items()})

    def _nodes_of(self, frame: Frame) -> Iterator[Node]:
        for node in frame.nodes.values():
            yield node
            if node.block and isinstance(node.step, RepeatStep):
                yield from self._nodes_of(self._ledger.last_round(node.block.frames))

    def _step(self, node: Node) -> Lazy:
        record = self._ledger.current(node)
        return Lazy(
            {
                "output": partial(self._output, node),
                "status": partial(self._ledger.status, node),
                "error": lambda: record and record.error,
            }
        )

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
        if node is None:
            return run.services.stores.data(name)
        record = self._ledger.record(node)
        if name in record.snapshots:
            leg, ref = record.snapshots[name]
            above = [other for other in list(self._ledger.records.values()) if other.position < node.position]
            if run.storage.artifacts.exists(ref) and all(other.made_in <= leg for other in above):
                return self._ledger.content(ref)
        data = run.services.secrets.mask(run.services.stores.data(name))
        record.snapshots[name] = run.record.leg, self._ledger.store(self._ledger.artifact(f"{node.key}:{name}", data))
        self._ledger.save(record)
        return data

    def _whereabouts(self) -> Lazy:
        run = self._run
        return Lazy(
            {
                "id": lambda: run.id,
                "pipeline": lambda: self._frame.pipeline.name,
                "step": lambda: self._node and self._node.step.id,
                "attempt": lambda: 1,
                "failed": lambda: run.failed,
                "project": lambda: str(run.services.project),
                "workspace": self._workspace,
                "files": self._files,
            }
        )

    def _workspace(self) -> str:
        folder = self._run.services.project / FOLDER / "runs" / self._run.id / "workspace"
        folder.mkdir(parents=True, exist_ok=True)
        return str(folder)

    def _files(self) -> Json:
        files: dict[str, Json] = {}
        for node in reversed(self._by_recency(list(self._run.plan.nodes.values()))):
            if self._ledger.status(node) == "succeeded":
                files.update(self._ledger.record(node).files)
        return files

    def _input(self, scope: Scope) -> Json:
        node = self._node
        if node is None or node.role == "until":
            return self._output(list(self._frame.nodes.values())[-1])
        step = node.step
        if step.input == "previous_step":
            return self._previous(node)
        if step.input == "pipeline_input":
            return self.scope["inputs"]
        if step.input == "store_data":
            return self.scope["stores"][self._default_store(step)]["data"]
        if step.input == "step_prompt":
            return step.prompt if isinstance(step, PromptStep) else None
        return render(step.input, Layer(Lazy({"input": partial(self._previous, node)}), scope))

    def _default_store(self, step: Step) -> str | None:
        return self._frame.pipeline.store or (step.store.name if isinstance(step, StoreStep) else step.save_to)

    def _previous(self, node: Node) -> Json:
        if node.previous:
            return self._output(node.previous)
        if node.frame.block and node.frame.round:
            start = node.frame.block.start
            around = Names(self._run, start.frame, start)
            value = around.scope["input"]
            self.simulated |= around.simulated
            return value
        return self.scope["inputs"]

    def _environment(self, scope: Scope) -> Lazy:
        def rendered(templates: dict[str, Json], below: Scope) -> Lazy:
            visible = with_masked_secrets(Layer({"env": below}, scope), self._run.services)
            return Lazy({name: partial(render, template, visible) for name, template in templates.items()})

        shared = self._frame.pipeline.env
        return rendered({**shared, **(self._node.step.env if self._node else {})}, rendered(shared, {}))


def _loaded(names: Lazy) -> Iterator[tuple[str, Json]]:
    for name, value in list(names.loaded.items()):
        if isinstance(value, Lazy):
            yield name, dict(_loaded(value))
        else:
            yield name, value if is_within(value, _RECORDED_BYTES) else "<too large to repeat here>"
