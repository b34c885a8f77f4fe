"""A `steps`, `repeat` or `call` with `for_each`. Each item is one task, whose attempt goes through the inner plan.

Each inner step has outcomes like any other. Their outputs are only held, so in a later leg an item starts from its
first step again, and each step finds for itself whether its work stands.
"""

import asyncio
import contextlib
from collections.abc import Callable
from typing import ParamSpec, Protocol, TypeVar

from wf_defs.engine.calls.budget import Budget, Budgets, ItemBudgetSpent
from wf_defs.engine.corrections.uncorrected import Uncorrected, Untraceable
from wf_defs.engine.items.attempts import Task, doing
from wf_defs.engine.plans.plan import Node, Plan
from wf_defs.engine.plans.schedule import Schedule
from wf_defs.engine.runs.flow import Flow
from wf_defs.engine.runs.step_records import HeldRecords
from wf_defs.engine.steps.endings import StepFailed, Waiting
from wf_defs.engine.steps.gates import screen
from wf_defs.engine.steps.progress import Progress
from wf_defs.engine.steps.scope import Names, item_folder
from wf_defs.engine.steps.setup import StepSetup
from wf_defs.spec.steps import BlockStep, PromptStep, Step, StepsStep
from wf_defs.spec.templates import render
from wf_defs.spec.templating.lazy import Layer
from wf_defs.steps.base import Attempt, Scope, StepRunner
from wf_resources.errors import ItemError, StorageError, WfError
from wf_resources.journal.journal import GATE_MARK
from wf_resources.journal.records import StepRecord
from wf_resources.values import Json, held

P = ParamSpec("P")
T = TypeVar("T")


class InnerBody(Protocol):
    names: Names

    async def output(self) -> Json: ...


MakeBody = Callable[[Flow, StepSetup], InnerBody]


class BlockRunner(StepRunner[Step]):
    runs_in_preview = True

    def __init__(self, setup: StepSetup, names: Names, make_body: MakeBody) -> None:
        super().__init__(setup.step, setup.context)
        assert setup.node.inner
        self._setup, self._plan, self._make_body = setup, setup.node.inner, make_body
        if not setup.inner:
            if setup.node.step.retries:
                setup.progress.warn(f"A `{self.step.kind}` is not tried again. Give `retries` to the steps in it.")
            for node in self._plan.nodes.values():
                progress = Progress(setup.progress.mask, around=setup.progress, name=node.step_name)
                setup.inner[node] = StepSetup(names.flow.run, node, progress)

    @property
    def concurrency(self) -> int:
        """With more items under way than a provider takes at once, it has work while some are at other steps."""
        nodes = [node for node in self._plan.every_node() if not (node.steers or node.inner)]
        chats = [width for node in nodes if (width := self._chat_width(node.step))]
        around = (each for node in nodes for each in node.with_blocks()[1:])
        called = (node.section.pipeline for node in nodes if node.section.pipeline is not self._plan.pipeline)
        if any(each.step.timeout for each in around) or any(pipeline.timeout for pipeline in called):
            # An item's time must not run out while it stands in line.
            has_line = any(node.step.kind != "template" and not self._chat_width(node.step) for node in nodes)
            return 1 if has_line else min(chats, default=1)
        return 2 * max(chats) if chats else 1

    def prepare(self, scope: Scope) -> Json:
        return self.input(scope)

    async def run(self, task: Json, attempt: Attempt) -> Json:
        flow = ItemFlow(self._plan, doing.get(), Layer({"input": task}, attempt.scope), self._make_body)
        try:
            await flow.go()
        finally:
            attempt.steps = flow.exceptions()
            flow.budgets.write()
        output = flow.output()
        attempt.own = flow.own_answer(output)
        return output

    def _chat_width(self, step: Step) -> int | None:
        if not isinstance(step, PromptStep) or self.services.is_agent(step.agent):
            return None
        return int(self.services.providers[self.services.config.agent(step.agent).provider].settings.concurrency)


class ItemFlow(Flow):
    steps: HeldRecords

    def __init__(self, plan: Plan, task: Task, scope: Scope, make_body: MakeBody) -> None:
        self._outer, self._block, self._task, self._make_body = task.items.flow, task.items.setup, task, make_body
        self.run, self.plan = self._outer.run, plan
        self.position, self.depth, self.stop = task.calls.position, self._outer.depth + 1, task.items.stop
        self.folder = item_folder(self._block.node, self.position)
        self.around = task.items.names, scope
        self.steps = HeldRecords(self.run.record.leg)
        self.budgets = Budgets(plan, self.run.storage.journal, self.run.id, self.position.place)
        self._schedule = Schedule(plan, self.goes_on_after)
        self._kept: dict[Node, StepRecord] = {}
        self._waits_for: list[str] = []

    @property
    def failed(self) -> bool:
        return self._outer.failed or bool(self.failures())

    async def aside(self, work: Callable[P, T], *args: P.args, **options: P.kwargs) -> T:
        return work(*args, **options)

    def turn_at(self, node: Node, width: int) -> contextlib.AbstractAsyncContextManager[object]:
        """A function, a command or an agent works for one item at a time, unless the block has a `concurrency`."""
        is_limited = width == 1 and not (self._block.step.concurrency or node.steers or node.inner)
        return self._block.inner[node].one_at_a_time if is_limited else contextlib.nullcontext()

    def has_item(self, place: str) -> bool:
        return self._task.calls.has_task(place)

    def budget(self, node: Node) -> Budget:
        around = self._task.calls.budget
        return self.budgets.of(node.key, around) if self.budgets else around

    def kept_record(self, node: Node) -> StepRecord:
        if node not in self._kept:
            key = f"{node.key}{GATE_MARK}{self.position.place}"
            self._kept[node] = self.run.storage.journal.step(self.run.id, key) or StepRecord(key, node.name)
        return self._kept[node]

    async def go(self) -> None:
        """Raises only what stops the whole block."""
        running: set[asyncio.Task[None]] = set()
        try:
            while (due := self._due()) or running:
                if len(due) == 1 and not running:
                    await self._take(due[0])
                    continue
                running.update(asyncio.create_task(self._take(node)) for node in due)
                ended, running = await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED)
                for error in filter(None, [task.exception() for task in ended]):
                    # The steps beside it may have calls in flight, which are paid for.
                    await asyncio.gather(*running, return_exceptions=True)
                    raise error
        finally:
            for task in running:
                task.cancel()
            await asyncio.gather(*running, return_exceptions=True)

    def exceptions(self) -> dict[str, str | None]:
        """The status of each inner step that did not succeed in its last round. None: the item did not come to it."""
        statuses: dict[str, str | None] = {}
        for node in (each for each in self.plan.nodes.values() if each.is_listed):
            status = self.steps.status(node) if self.steps.current(node) else statuses.get(node.step_name)
            statuses[node.step_name] = "not_run" if status == "running" else status
        return {name: status for name, status in statuses.items() if status != "succeeded"}

    def output(self) -> Json:
        """Raises ItemError, or Waiting."""
        step, root = self._block.node.step, self.plan.root
        if self._schedule.waiting:
            raise Waiting(self._waits_for[0])
        for node in root.nodes.values():
            if self.steps.status(node) == "failed" and not (isinstance(step, StepsStep) and self.forgives(node)):
                error = self.steps.record(node).error
                raise ItemError(f'Step "{node.name}" failed: {error}' if isinstance(step, StepsStep) else error)
        output = self._output_in(names := Names(self, root))
        self._task.items.names.simulated |= names.simulated or any(
            each.simulated for each in self.steps.records.values()
        )
        return output

    def own_answer(self, output: Json) -> Json:
        """What it would have given with no correction. None if it has used none."""
        if not any(record.own_answers for record in self.steps.records.values()):
            return None
        try:
            own = self._output_in(Uncorrected(self, self.plan.root, None, self.plan.nodes.values(), set()))
        except Untraceable:
            return {}
        except ItemError as error:
            return {"error": str(error)}
        return {"is_same": True} if own == output else {"output": own}

    def _output_in(self, names: Names) -> Json:
        step = self._block.node.step
        assert isinstance(step, BlockStep)
        output = render(step.output, names.scope) if "output" in step.model_fields_set else names.scope["input"]
        # An item whose last step was skipped has nothing to merge.
        return {} if output is None and step.merge is True and not step.json_schema else held(output)

    def _due(self) -> list[Node]:
        due = []
        for node, verdict in self._schedule.due():
            if verdict == "run":
                due.append(node)
            elif verdict != "unused":
                self.steps.reach(node, verdict)
        return due

    async def _take(self, node: Node) -> None:
        if self.stop and (reason := self.stop.reason):
            raise reason
        is_gate = node.step.kind == "approve"
        action = await self.run.recorder.aside(screen, self, node) if is_gate else screen(self, node)
        if action == "run":
            self.start(node)
            with self._block.progress.counting_at(node.name if node.role == "step" else None):
                await self._do(self._block.inner[node])
        elif action == "skip":
            self.steps.reach(node, "skipped")
        else:
            self._wait(node, f'Step "{node.name}" asks: {self.kept_record(node).question}')
        if is_gate and action != "skip" and not self.run.options.preview:
            gate = self.kept_record(node)
            gate.leg, gate.status = self.run.record.leg, self.steps.status(node)
            gate.item, gate.round = self.position.item, node.section.round
            await self.run.recorder.aside(self.run.steps.save, gate)
        self._schedule.settle(node, self.steps.status(node), another_round=self.goes_another_round(node))

    def _wait(self, node: Node, reason: str) -> None:
        self.steps.reach(node, "waiting")
        self._waits_for.append(reason)

    async def _do(self, setup: StepSetup) -> None:
        node, body = setup.node, self._make_body(self, setup)
        record, names = self.steps.record(node), body.names
        try:
            output = await body.output()
        except Waiting as waiting:
            return self._wait(node, str(waiting))
        except WfError as error:
            is_own = isinstance(error, ItemError | StepFailed | ItemBudgetSpent) or node.steers
            if reason := self.stop and self.stop.reason:
                raise reason from None
            if not is_own or isinstance(error, StorageError) or self.run.canceled.is_set():
                error.args = (f'Step "{node.step_name}": {error}',)
                raise
            if not (self.run.options.preview and names.simulated):
                record.status, record.error = "failed", self.run.services.secrets.mask_text(str(error))
                return None
            output = setup.unknowable(error)
        record.status, record.simulated = "succeeded", names.simulated
        self.steps.outputs[node] = output
        return None
