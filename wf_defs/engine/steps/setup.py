"""What all tasks of one node share in a leg: its settings, its runner, and the rules for its calls."""

from __future__ import annotations

import asyncio
import uuid
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from wf_defs.engine.calls.caller import StepCalls, StepObserver
from wf_defs.engine.calls.reuse import Reuse
from wf_defs.engine.runs.plan import Node
from wf_defs.engine.steps.control import ControlRunner, steers
from wf_defs.engine.steps.crew import Crew
from wf_defs.engine.steps.progress import Progress
from wf_defs.engine.steps.reading import Collector
from wf_defs.engine.steps.scope import Names
from wf_defs.spec.links import paths_are_trusted
from wf_defs.spec.shapes import Shape
from wf_defs.spec.shapes.from_data import needs_data, with_data
from wf_defs.spec.steps import CallStep, PromptStep, PythonStep, ReadStep, RunStep, Step
from wf_defs.spec.templating.placeholder import Placeholder
from wf_defs.spec.templating.references import references, templates_in
from wf_defs.steps import RUNNERS
from wf_defs.steps.base import Scope, StepContext, StepRunner
from wf_resources.errors import WfError
from wf_resources.providers.hosted.provider import HostedProvider
from wf_resources.storage.rows import collect
from wf_resources.storage.state import FOLDER, state_folder
from wf_resources.values import Json, encode

if TYPE_CHECKING:
    from wf_defs.engine.runs.flow import Flow
    from wf_defs.engine.runs.run import Run

_MOST_SHAPES = 256


class StepSetup:
    def __init__(self, run: Run, node: Node, progress: Progress) -> None:
        self._run, self.node, self.progress = run, node, progress
        self.step = step = _effective_step(node)
        self.shape = Shape(step.json_schema) if step.json_schema else None
        self.shape_varies = step.fields is not None and needs_data(step.json_schema)
        self.input_shape = Shape(step.input_schema) if step.input_schema else None
        self.is_recorded = not (node.holder and node.role in ("start", "end"))
        """An item's own record tells how its `repeat` or `call` went."""
        self.inner: dict[Node, StepSetup] = {}
        """Those of the steps that each of its items goes through."""
        self.one_at_a_time = asyncio.Lock()
        self.spare_files: list[Path] = []
        afresh_after = run.steps.record(node).afresh_after
        self.attempt_key = f"{run.id}:{node.key}:{afresh_after}"
        across_runs = step.reuse and not run.options.fresh
        reuse = Reuse(run.claims, run.id, run.plan.every_key, across_runs=across_runs, afresh_after=afresh_after)
        # On a worker, another that died may have begun the step in this very leg.
        is_begun = self.is_recorded and (run.record.leg > 1 or run.crew.has_others)
        secrets = run.services.secrets
        self.calls = StepCalls(run.id, node.key, run.recorder, secrets, progress, reuse, is_begun, step.reuse)
        self._context = self._make_context()
        self._runners: dict[bytes, StepRunner[Any]] = {}
        self._is_agent = isinstance(step, PromptStep) and run.services.is_agent(step.agent)
        if (
            run.options.is_trial
            and not run.options.preview
            and (self._is_agent or isinstance(step, PythonStep | RunStep))
        ):
            progress.warn("A trial runs this step for real, so what it changes stays changed.")

    def runner(self, names: Names, scope: Scope | None = None) -> StepRunner[Any]:
        """With a `scope`: one whose shape has the allowed values that the data gives there."""
        schema = None if scope is None else with_data(self.step.json_schema, scope)
        key = encode(schema) if schema else b""
        if runner := self._runners.get(key):
            return runner
        context = replace(self._context, shape=Shape(schema)) if schema else self._context
        if self.node.inner:
            from wf_defs.engine.steps.block import BlockRunner

            return BlockRunner(self, context, names)
        if steers(self.node):
            return ControlRunner(self.step, context, self.node, names)
        if len(self._runners) == _MOST_SHAPES:
            self._runners.clear()
        if self._is_agent:
            from wf_defs.steps.commands.agent import AgentRunner

            assert isinstance(self.step, PromptStep)
            return self._runners.setdefault(key, AgentRunner(self.step, context))
        return self._runners.setdefault(key, RUNNERS[self.step.kind](self.step, context))

    @cached_property
    def corrections(self) -> dict[str, Json]:
        """People's answers, by row. A row is an item of the step, or of the one block around it."""
        run, node = self._run, self.node
        levels = sum(each.step.for_each is not None for each in node.with_blocks())
        is_own = node.role == "step" and levels == 1 and run.options.corrections
        return run.storage.journal.corrections.of(run.record.pipeline, node.step_name) if is_own else {}

    def crew(self, flow: Flow) -> Crew:
        """Who does its open items."""
        crew = self._asking_crew(flow)
        if flow is self._run:
            self._run.steps.record(self.node).notes.pop("cascade", None)
        if isinstance(self.step, PromptStep) and self.step.cascade:
            from wf_defs.engine.steps.cascade import CascadeCrew

            return CascadeCrew(crew, self.step.cascade)
        return crew

    def _asking_crew(self, flow: Flow) -> Crew:
        run, step = self._run, self.step
        if not isinstance(step, PromptStep) or step.tools or run.options.preview:
            return flow.crew
        crew, provider = flow.crew, run.services.providers[run.services.config.agent(step.agent).provider]
        batches = step.batch and not run.options.is_trial
        if isinstance(provider, HostedProvider) and (batches or self._finds_batches):
            from wf_defs.engine.calls.batching import BatchCrew

            self.calls.is_begun = True
            crew = BatchCrew(provider, None if batches else crew)
        return crew

    @cached_property
    def _finds_batches(self) -> bool:
        return self._run.storage.journal.batches.has_lines()

    def unknowable(self, error: WfError) -> Placeholder:
        """The output of a step that fails in a preview only because what it was given is made up."""
        self.progress.warn(f"It cannot be worked out from simulated values, so the estimate is partial: {error}")
        return Placeholder()

    def scratch(self) -> Path:
        return state_folder(self._run.services.project, "runs", self._run.id, "scratch")

    def collect(self, rows: Iterable[Json]) -> Sequence[Json]:
        """Inside a block, lists are held: an item's outputs are no artifacts."""
        if self.node.holder:
            return list(rows)
        folder = self._run.services.project / FOLDER / "runs" / self._run.id / "scratch"
        self.spare_files.append(folder / f"{uuid.uuid4().hex}.jsonl")
        return collect(rows, self.spare_files[-1])

    def _make_context(self) -> StepContext:
        run, node, step = self._run, self.node, self.step
        gathers = self.collect if step.for_each is None else list
        return StepContext(
            services=run.services,
            observer=StepObserver(self.progress),
            run_id=run.id,
            pipeline=node.frame.pipeline.name,
            key=node.key,
            shape=self.shape,
            preview=run.options.preview,
            trial=run.options.is_trial,
            files=run.services.project / FOLDER / "runs" / run.id / "files" / node.key,
            paths_are_trusted=_paths_are_trusted(node, step),
            collect=Collector(run, node, self.progress, gathers) if isinstance(step, ReadStep) else gathers,
            artifacts=run.storage.artifacts,
            agent=node.frame.pipeline.agent,
            earlier=_earlier(node) if step.kind == "write" else (),
        )


def _earlier(node: Node) -> list[Step]:
    found: set[Node] = set()
    pending = list(node.waits_for)
    while pending:
        if (other := pending.pop()) not in found:
            found.add(other)
            pending += other.waits_for
    steps = _earlier(node.holder) if node.holder else []
    for other in sorted(found, key=lambda each: each.position):
        steps += [each.step for each in (*(other.inner.every_node() if other.inner else ()), other)]
    return steps


def _effective_step(node: Node) -> Step:
    step, role = node.step, node.role
    if role == "step":
        update: dict[str, Json] = {"env": {**shared, **step.env}} if (shared := node.frame.env) else {}
        if node.holder and "workspace" not in step.model_fields_set:
            update["workspace"] = "item"
        if node.inner:
            update["retries"] = 0
        return step.model_copy(update=update) if update else step
    # A block's `if` belongs to its start, and all that concerns its output to its end.
    unset: dict[str, Json] = {"retries": 0}
    if role != "start":
        unset.update(condition=None, input_schema=None)
    if role != "end":
        unset.update(parse=None, json_schema=None, expect=[], save_to=None)
    return step.model_copy(update=unset)


def _paths_are_trusted(node: Node, step: Step) -> bool:
    if steers(node) or node.inner:
        return False
    template = getattr(step, "attach" if isinstance(step, PromptStep) else step.kind, None)
    if not paths_are_trusted(step, template):
        return False
    # An item, a variable or a called pipeline's input is only as trustworthy as what the steps around made it from.
    names = {name for each in templates_in(template) for name, *_ in references(each)}
    if names.isdisjoint({"inputs", "env", "item"}):
        return True
    around = [each.step for each in node.with_blocks()[1:]]
    made_from = (
        [each.arguments if isinstance(each, CallStep) else None, each.env, "{{ item }}" * (names != {"inputs"})]
        for each in around
    )
    return all(paths_are_trusted(each, values) for each, values in zip(around, made_from, strict=True))
