"""What a step does, at the top or in a block: from its `if`, through its items, to its output."""

import asyncio
import contextlib
import time
from array import array
from functools import partial
from typing import Any

from wf_defs.engine.corrections.uncorrected import Uncorrected
from wf_defs.engine.items.items import Items
from wf_defs.engine.items.side_work import paying, watched
from wf_defs.engine.items.window import Crew, Window
from wf_defs.engine.runs.flow import Flow
from wf_defs.engine.steps.block import BlockRunner
from wf_defs.engine.steps.control import ControlRunner
from wf_defs.engine.steps.scope import Names
from wf_defs.engine.steps.setup import StepSetup
from wf_defs.spec.steps import PromptStep
from wf_defs.spec.templates import holds
from wf_defs.steps.base import StepRunner
from wf_defs.steps.data.own_changes import reading_for
from wf_defs.steps.prompting.prompt import PromptRunner
from wf_resources.journal.outcomes import State, short
from wf_resources.providers.hosted.provider import HostedProvider
from wf_resources.values import Json, digest_large, held


class StepBody:
    def __init__(self, flow: Flow, setup: StepSetup, crew: Crew | None = None) -> None:
        self.flow, self.setup, self._crew = flow, setup, crew or Crew()
        node = setup.node
        self.names = Uncorrected.of_score(flow, node) if node.step.kind == "score" else Names(flow, node.section, node)
        self.record = flow.steps.record(setup.node)
        self.items: Items | None = None

    async def output(self) -> Json:
        """Raises Waiting, or why the step failed."""
        flow, setup = self.flow, self.setup
        reading_for.set(flow.position.place or "")
        await self._embed()
        window = await flow.aside(self._prepare)
        items, crew = window.items, self._crew_around(self._crew)
        with contextlib.closing(items.outcomes) if flow.depth else contextlib.nullcontext():
            is_shared = flow.depth and items.shares_one_answer and items.values is None
            async with setup.calls.turn(items.tasks.question(0)) if is_shared else contextlib.nullcontext():
                await (flow.run.recorder.aside if flow.depth else flow.aside)(window.recall.begin)
                async with flow.turn_at(setup.node, window.width):
                    await _do_open_items(window, crew)
                    await self._correct(window, crew)
            self.record.own_answers = sorted(items.outcomes.own.items())
            output, is_new = await flow.aside(self._finish, items)
            if is_new and setup.step.save_to and not flow.run.options.preview:
                await self._save(items, output)
        return output

    def window(self) -> Window:
        self.items = Items(self.setup, self.names, self._runner())
        return Window(self.items)

    async def _embed(self) -> None:
        """Which rows are like an item decides its task, so the vectors are made before any task is rendered."""
        step = self.setup.step
        if (
            isinstance(step, PromptStep)
            and step.nearest
            and step.nearest.embedding
            and not self.flow.run.options.preview
        ):
            window = await self.flow.aside(self.window)
            items = window.items
            assert isinstance(items.runner, PromptRunner)
            scopes = (items.scope(*each) for each in items.with_items(range(items.count)))
            await watched(items, items.runner.neighbours.embed(scopes, partial(paying, window)))

    async def _correct(self, window: Window, crew: Crew) -> None:
        """Lays corrections over the model's own answers: those that a score waited for, and those made meanwhile."""
        flow, setup, items, recall = self.flow, self.setup, window.items, window.recall
        aside, outcomes, known = (
            flow.run.recorder.aside if flow.depth else flow.aside,
            items.outcomes,
            setup.corrections,
        )
        if recall.is_measured and (inner := getattr(crew, "inner", None)):
            for index in list(outcomes.own):
                items.reopen(index)
                del outcomes.own[index]
            await aside(recall.find, outcomes.having(State.OPEN))
            await _do_open_items(window, inner)
        if not flow.depth:
            del setup.corrections
            self.record.corrections_read[setup.node.step_name] = time.time()
        if recall.is_measured or (not flow.depth and await aside(lambda: setup.corrections.kept != known.kept)):
            asked = [index for state in (State.SUCCEEDED, State.FAILED) for index in outcomes.having(state)]
            await aside(recall.correct, sorted(index for index in asked if items.tasks.has_question(index)))

    def _prepare(self) -> Window:
        if self.setup.step.condition is not None:
            # A false `if` never gets here, but one that cannot be judged does, to fail its step.
            holds(self.setup.step.condition, self.names.scope)
        window = self.window()
        window.items.prepare()
        return window

    def _finish(self, items: Items) -> tuple[Json, bool]:
        """The output, and whether it is new to the run."""
        output, self.record.files, self.record.fingerprint = items.output(), items.files(), items.tasks.digest
        return output, True

    def _runner(self) -> StepRunner[Any]:
        setup = self.setup
        if setup.node.inner:
            return BlockRunner(setup, self.names, StepBody)
        return ControlRunner(setup.step, setup.context, setup.node, self.names) if setup.node.steers else setup.runner

    def _crew_around(self, crew: Crew) -> Crew:
        run, step = self.flow.run, self.setup.step
        if not isinstance(step, PromptStep):
            return crew
        provider = run.services.providers[run.services.config.agent(step.agent).provider]
        batches, may_batch = step.batch and not run.options.is_trial, not (step.tools or run.options.preview)
        if may_batch and isinstance(provider, HostedProvider) and (batches or self.setup.finds_batches):
            from wf_defs.engine.crews.batching import BatchCrew

            self.setup.calls.is_begun = True
            crew = BatchCrew(provider, None if batches else crew)
        self.record.notes.pop("cascade", None)
        if step.cascade:
            from wf_defs.engine.crews.cascade import CascadeCrew

            crew = CascadeCrew(crew, step.cascade)
        return crew

    async def _save(self, items: Items, output: Json) -> None:
        from wf_defs.steps.data.store import save

        setup = self.setup
        if items.values is not None:
            results = (
                each for each, state in zip(output, items.outcomes.states, strict=True) if state == State.SUCCEEDED
            )
            output = [record for result in results for record in (result if isinstance(result, list) else [result])]
        by = [setup.origin, setup.node.key, setup.afresh_after, *filter(None, [self.flow.position.place])]
        token, task = digest_large({"by": by, "data": output}), "" if self.flow.depth else items.tasks.digest
        await save(setup.context, setup.step.save_to or "", held(output), token, task)


async def _do_open_items(window: Window, crew: Crew) -> None:
    """Where equal questions share an answer, the first goes ahead, and the others then find it on record."""
    items, outcomes, equals = window.items, window.items.outcomes, window.items.tasks.equal_questions
    leaders: dict[int, int] = {}

    def leader_of(index: int) -> int:
        is_repeated = equals.first_and_count(index)[1] > 1
        return leaders.setdefault(equals.first_and_count(index)[0], index) if is_repeated else index

    follows = items.shares_one_answer and equals.numbers
    await crew.do(window, array("I", (i for i in outcomes.having(State.OPEN) if not follows or leader_of(i) == i)))
    if not outcomes.counts[State.OPEN]:
        return

    def follow() -> None:
        for index, item in items.with_items(outcomes.having(State.OPEN)):
            leader, task = leader_of(index), short(items.tasks.question(index))
            if outcomes.states[leader] == State.FAILED:
                items.settle(index, State.FAILED, answer := {"error": outcomes[leader]})
                window.recall.note(index, answer, task, items.checks(items.scope(index, item)))
            elif items.run.options.preview:
                items.settle(index, State.SUCCEEDED, answer := {"output": outcomes[leader]})
                window.recall.note(index, answer)
        window.recall.find(outcomes.having(State.OPEN))

    await asyncio.to_thread(follow)
    await Crew().do(window, array("I", outcomes.having(State.OPEN)))
