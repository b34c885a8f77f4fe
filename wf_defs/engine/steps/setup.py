"""What all tasks of one node share in a leg: its settings, its runner, and the rules for its calls."""

import asyncio
import copy
import uuid
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

from wf_defs.engine.calls.caller import StepCalls, StepObserver
from wf_defs.engine.calls.reuse import Reuse
from wf_defs.engine.corrections.finding import Corrected, load_corrections
from wf_defs.engine.corrections.given import Reads, bytes_of, has_rows
from wf_defs.engine.items.file_marks import FileMarks
from wf_defs.engine.plans.dataflow import earlier, measured_by
from wf_defs.engine.plans.plan import Node
from wf_defs.engine.runs.run import Run
from wf_defs.engine.runs.targets import later_on_target, target_of, workspaces_holding
from wf_defs.engine.steps.progress import Progress
from wf_defs.engine.steps.reading import Collector
from wf_defs.spec.links import paths_are_trusted
from wf_defs.spec.merging import Merging
from wf_defs.spec.shapes import Shape
from wf_defs.spec.shapes.from_data import needs_data, with_data
from wf_defs.spec.shapes.quotes import has_quotes
from wf_defs.spec.steps import CallStep, PromptStep, ReadStep, Step
from wf_defs.spec.templating.placeholder import Placeholder
from wf_defs.spec.templating.references import references, templates_in
from wf_defs.steps import RUNNERS
from wf_defs.steps.base import Scope, StepContext, StepRunner
from wf_resources.errors import WfError
from wf_resources.storage.rows import collect
from wf_resources.storage.state import FOLDER, state_folder
from wf_resources.values import Json, encode

_MOST_SHAPES = 256


class StepSetup:
    def __init__(self, run: Run, node: Node, progress: Progress) -> None:
        self._run, self.node, self.progress = run, node, progress
        self.step = step = _effective_step(node)
        self.shape = Shape(step.json_schema) if step.json_schema else None
        self.shape_varies = step.fields is not None and needs_data(step.json_schema)
        checks_item = step.expect or self.shape_varies or has_quotes(step.json_schema) or getattr(step, "choose", None)
        self.passed_answers: dict[str, Any] | None = {} if step.kind == "prompt" and not checks_item else None
        self.input_shape = Shape(step.input_schema) if step.input_schema else None
        self.merging = Merging.of(step, run.plan.merged_before(node) if step.merge else ())
        self.is_recorded = not (node.inner or (node.holder and node.role in ("start", "end")))
        """Whether its work makes attempts. That of a block is told by the steps in it."""
        self.inner: dict[Node, StepSetup] = {}
        """Those of the steps that each of its items goes through."""
        self.one_at_a_time = asyncio.Lock()
        self.spare_files: list[Path] = []
        record = run.steps.record(node)
        self.origin, self.afresh_after = record.origin or run.id, record.afresh_after
        self.attempt_key = f"{run.id}:{node.key}:{self.afresh_after}"
        across_runs = step.reuse and not run.options.fresh
        reuse = Reuse(run.uses, run.id, run.plan.every_key, across_runs=across_runs, afresh_after=self.afresh_after)
        self.has_past = run.record.leg > 1 or record.origin is not None
        # On a worker, another that died may have begun the step in this very leg.
        is_begun = (self.is_recorded and self.has_past) or (run.is_shared and (self.is_recorded or not node.holder))
        secrets = run.services.secrets
        self.calls = StepCalls(run.id, node.key, run.recorder, secrets, progress, reuse, is_begun, step.reuse)
        self._later_on = cache(partial(later_on_target, run, node))
        self.context = self._make_context()
        self._runners: dict[bytes, StepRunner[Any]] = {}
        self._is_agent = isinstance(step, PromptStep) and run.services.is_agent(step.agent)
        if (
            run.options.is_trial
            and not run.options.preview
            and (self._is_agent or step.kind in ("python", "run", "checkout"))
        ):
            progress.warn("A trial runs this step for real, so what it changes stays changed.")

    @cached_property
    def step_id(self) -> int:
        return self._run.storage.journal.outcomes.step_id(self._run.id, self.node.key)

    def undone_by(self, changed: Collection[str] = (), *, on_target: bool = True) -> list[tuple[Node, int]]:
        """The later steps whose work an attempt undoes, by acting on the step's target or by changing these files."""
        if not self.has_past:
            return []
        targets = [target_of(self._run, self.node) if on_target else None, *workspaces_holding(self._run, changed)]
        return [each for target in targets if target for each in self._later_on(target)]

    @cached_property
    def file_marks(self) -> FileMarks:
        return FileMarks(self._run, self.node)

    @cached_property
    def runner(self) -> StepRunner[Any]:
        """Of a step that is neither a block nor a decision."""
        if self._is_agent:
            from wf_defs.steps.commands.agent import AgentRunner

            assert isinstance(self.step, PromptStep)
            return AgentRunner(self.step, self.context)
        return RUNNERS[self.step.kind](self.step, self.context)

    def reshaped(self, runner: StepRunner[Any], scope: Scope) -> StepRunner[Any]:
        """One like it, whose shape has the allowed values that the data gives in this scope."""
        schema = with_data(self.step.json_schema, scope)
        if self.node.inner or self.node.steers:
            reshaped = copy.copy(runner)
            reshaped.context = replace(self.context, shape=Shape(schema))
            return reshaped
        if (key := encode(schema)) not in self._runners:
            if len(self._runners) == _MOST_SHAPES:
                self._runners.clear()
            self._runners[key] = type(runner)(self.step, replace(self.context, shape=Shape(schema)))
        return self._runners[key]

    @cached_property
    def corrections(self) -> Corrected:
        """People's answers to its rows. A row is an item of the step, or of the one block around it."""
        run, node = self._run, self.node
        if not has_rows(node):
            return Corrected([], None)
        return load_corrections(run.services.project, run.storage, run.record.pipeline, node)

    @cached_property
    def reads(self) -> Reads:
        return Reads(self.node)

    @cached_property
    def is_measured(self) -> bool:
        """Whether a score judges its answers, so that a corrected row is asked all the same."""
        node, scores = self.node, (each for each in self._run.plan.nodes.values() if each.step.kind == "score")
        # The model's answer must not be written or sent anywhere in the correction's place.
        kinds = {each.step.kind for each in (node.inner.every_node() if node.inner else [node])}
        is_harmless = kinds.isdisjoint(("write", "store", "push")) and not (node.inner and kinds & {"run", "python"})
        return is_harmless and any((node.holder or node) in measured_by(score) for score in scores)

    def files_of(self, scope: Scope, reads: Reads) -> str | None:
        """The digest of the files that go with the row of this scope. A file counts as the run first found it."""
        services = self._run.services
        return reads.files(scope, services.keep("bytes", lambda: cache(lambda name: bytes_of(services.project / name))))

    @cached_property
    def finds_batches(self) -> bool:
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
        self.spare_files.append(folder / uuid.uuid4().hex)
        return collect(rows, self.spare_files[-1])

    def _make_context(self) -> StepContext:
        run, node, step = self._run, self.node, self.step
        gathers = self.collect if step.for_each is None else list
        return StepContext(
            services=run.services,
            observer=StepObserver(self.progress),
            run_id=run.id,
            pipeline=node.section.pipeline.name,
            key=node.key,
            shape=self.shape,
            preview=run.options.preview,
            trial=run.options.is_trial,
            files=run.services.project / FOLDER / "runs" / run.id / "files" / node.key,
            paths_are_trusted=_paths_are_trusted(node, step),
            collect=Collector(run, node, self.progress, gathers) if isinstance(step, ReadStep) else gathers,
            artifacts=run.storage.artifacts,
            journal=run.storage.journal,
            own_changes=run.own_changes,
            run_format=run.record.format,
            agent=node.section.pipeline.agent,
            decimal_inputs=run.options.decimals,
            earlier=[each.step for each in earlier(node)] if step.kind in ("write", "score") else (),
            listing=next((each.step for each in node.with_blocks() if each.step.for_each is not None), step),
            varies=partial(_varies, node),
            corrections=lambda: self.corrections.kept,
            follows=lambda: [each.key for each in earlier(node)],
        )


def _varies(node: Node, name: tuple[str, ...]) -> bool:
    blocks = [each for each in node.with_blocks()[1:] if each.inner]
    if name[0] in ("item", "index", *(each.step.alias for each in node.with_blocks())):
        return True
    if name[0] in ("input", "env"):
        written = node.step.input if name[0] == "input" else {**node.section.env, **node.step.env}
        named = (each for template in templates_in(written) for each in references(template) if each[0] != name[0])
        return (name[0] == "input" and bool(blocks)) or any(_varies(node, each) for each in named)
    if not blocks:
        return False
    inner = [each.step for block in blocks if block.inner for each in block.inner.every_node()]
    own = {("steps",), *(("steps", step.id) for step in inner), *(("vars", step.variable) for step in inner)}
    return name[:2] in own or name[0] == "last" or (name[0] == "inputs" and node.section.home.block is not None)


def _effective_step(node: Node) -> Step:
    step, role = node.step, node.role
    if role == "step":
        update: dict[str, Json] = {"env": {**shared, **step.env}} if (shared := node.section.env) else {}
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
    if node.steers or node.inner:
        return False
    template = getattr(step, "attach" if isinstance(step, PromptStep) else step.kind, None)
    if not paths_are_trusted(step, template):
        return False
    # An item, a variable or a called pipeline's input is only as trustworthy as what the steps around made it from.
    names = {name for each in templates_in(template) for name, *_ in references(each)}
    if any(each.step.alias in names for each in node.with_blocks()):
        names.add("item")
    if names.isdisjoint({"inputs", "env", "item"}):
        return True
    around = [each.step for each in node.with_blocks()[1:]]
    made_from = (
        [each.arguments if isinstance(each, CallStep) else None, each.env, "{{ item }}" * (names != {"inputs"})]
        for each in around
    )
    return all(paths_are_trusted(each, values) for each, values in zip(around, made_from, strict=True))
