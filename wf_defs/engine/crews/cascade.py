"""Does a step's items by asking the model about some, and learning the answers to the rest.

Where the cascade stands is saved before each round is asked. So a resume or a rerun takes up that very round, and
finds its answers on record.
"""

import asyncio
import contextlib
import hashlib
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from wf_defs.engine.items.items import Items
from wf_defs.engine.items.row_names import describe_item
from wf_defs.engine.items.side_work import paying, watched
from wf_defs.engine.items.window import Crew, Window
from wf_defs.engine.steps.endings import StepFailed
from wf_defs.spec.steps import PromptStep
from wf_defs.spec.steps.learning import CascadeSettings
from wf_defs.spec.templates import render_text
from wf_defs.steps.data.embedding import RowVectors
from wf_resources.errors import ItemError
from wf_resources.journal.outcomes import State as Ended
from wf_resources.learning.arrays import Array, in_parts
from wf_resources.learning.cascade import FEWEST_ROWS, UNKNOWN, Cascade, CascadeState, Goal, extended
from wf_resources.learning.kept import KeptCascades, Standing
from wf_resources.learning.texts import Boilerplate
from wf_resources.providers.messages import text_of
from wf_resources.values import Json, digest, encode

_FRAME_SAMPLE = 200


class CascadeCrew(Crew):
    def __init__(self, inner: Crew, settings: CascadeSettings) -> None:
        self.inner, self._settings = inner, settings

    async def do(self, window: Window, indices: Sequence[int]) -> None:
        items, run, learnt = window.items, window.items.run, 0
        if run.options.preview:
            items.setup.progress.warn("The estimate is an upper bound: it counts the rows that `cascade` will spare.")
            return await self.inner.do(window, indices)
        if run.options.is_trial:
            reason = "a trial learns nothing"
        elif not indices:
            reason = "its answers were all on record"
        else:
            learnt, reason = await _Work(window, self.inner, self._settings).learn()
        await self.inner.do(window, [index for index in indices if items.outcomes.states[index] == Ended.OPEN])
        asked = items.count - items.outcomes.counts[Ended.SKIPPED] - len(items.outcomes.own) - learnt
        summary = _guarantee(asked, learnt, self._settings) if learnt else f"The model answered every row: {reason}."
        run.steps.record(items.setup.node).notes["cascade"] = {"asked": asked, "learnt": learnt, "summary": summary}
        return None


class _Rows:
    """The cascade's rows: the items in an order of their content, with those that share an answer as one."""

    def __init__(self, items: Items) -> None:
        tasks, shares = items.tasks, items.shares_one_answer
        questions = np.fromiter((int(tasks.question(i)[:16], 16) for i in range(items.count)), np.uint64, items.count)
        self.items = np.flatnonzero(questions)
        samples = 0 if shares else np.fromiter(map(tasks.equal_questions.number, map(int, self.items)), np.uint64)
        self.names, firsts, self.row_of, self.counts = np.unique(
            questions[self.items] + samples, return_index=True, return_inverse=True, return_counts=True
        )
        self.leaders = self.items[firsts]


class _Work:
    def __init__(self, window: Window, inner: Crew, settings: CascadeSettings) -> None:
        self._window, items, step = window, window.items, window.items.setup.step
        assert isinstance(step, PromptStep)
        self._items, self._inner, self._settings, self._step = items, inner, settings, step
        self._run = items.run
        self._goal = Goal(settings.agree, settings.confidence, is_slow=step.batch)
        self._fields = list(step.json_schema["properties"])
        self._states = np.frombuffer(items.outcomes.states, np.uint8)

    async def learn(self) -> tuple[int, str]:
        """How many items it has answered, and if none, why."""
        services = self._run.services
        self._rows = rows = await asyncio.to_thread(_Rows, self._items)
        with (
            contextlib.closing(KeptCascades(services.project, services.database_url)) as kept,
            contextlib.closing(RowVectors(services, self._settings.embedding, len(rows.names))) as vectors,
        ):
            setup = self._items.setup
            name, line = self._names(None if setup.calls.reuse.across_runs else setup.attempt_key)
            standing = await asyncio.to_thread(self._standing, kept, name, line)
            if standing is None:
                return 0, f"fewer than {FEWEST_ROWS} different ones were open, too few to learn from"
            state = standing.state
            if not state.is_over:
                await watched(self._items, vectors.embed(self._texts(), partial(paying, self._window), "`cascade`"))
            cascade, labels = Cascade(vectors, rows.counts, self._goal, state), None
            while not state.is_over:
                picked = np.sort(rows.leaders[state.picks])
                if wanted := picked[self._states[picked] == Ended.OPEN].tolist():
                    await self._inner.do(self._window, wanted)
                labels = await asyncio.to_thread(self._labels, labels, standing)
                await watched(self._items, asyncio.to_thread(cascade.advance, labels))
                await asyncio.to_thread(kept.save, name, line, standing)
            if self._step.reuse and not setup.calls.reuse.across_runs:
                # Later runs will reuse the answers that this one asked for afresh.
                await asyncio.to_thread(kept.save, *self._names(None), standing)
        learnt = await asyncio.to_thread(self._give, standing)
        return learnt, "what was learnt from its answers was not sure enough"

    def _names(self, owner: str | None) -> tuple[str, str]:
        """Of this set of rows, and of all that the step meets. A row's name holds its prompt, model and shape."""
        setup = self._items.setup
        settings = [self._settings.model_dump(), self._fields, owner]
        rows = hashlib.sha256(self._rows.names.tobytes() + self._rows.counts.tobytes()).hexdigest()
        return digest([settings, rows]), digest([settings, self._run.record.pipeline, setup.node.key])

    def _standing(self, kept: KeptCascades, name: str, line: str) -> Standing | None:
        rows = self._rows
        if kept.exists and (standing := kept.named(name)):
            return standing
        if np.count_nonzero(self._states[rows.leaders] == Ended.OPEN) < FEWEST_ROWS:
            return None
        earlier = kept.newest_of(line)
        if earlier and (state := extended(earlier.state, earlier.rows, earlier.counts, rows.names, rows.counts)):
            kept.save(name, line, standing := Standing(rows.names, rows.counts, state, earlier.values))
            return standing
        return Standing(rows.names, rows.counts, CascadeState(seed=int(name[:15], 16)))

    def _labels(self, labels: Array | None, standing: Standing) -> Array:
        """Brings them up to date with the outcomes."""
        leaders, values = self._rows.leaders, standing.values
        if labels is None:
            labels = np.full((len(leaders), len(self._fields)), UNKNOWN, np.int32)
        numbers = {encode(value): number for number, value in enumerate(values)}
        for row in np.flatnonzero((self._states[leaders] == Ended.SUCCEEDED) & (labels[:, 0] == UNKNOWN)):
            output = self._items.outcomes[int(leaders[row])]
            for column, field in enumerate(self._fields):
                labels[row, column] = number = numbers.setdefault(encode(output.get(field)), len(values))
                if number == len(values):
                    values.append(output.get(field))
        return labels

    def _give(self, standing: Standing) -> int:
        rows, state, states = self._rows, standing.state, self._states
        places = np.full(len(rows.names), -1)
        places[state.left] = np.arange(len(state.left))
        places[states[rows.leaders] != Ended.OPEN] = -1
        learnt = np.flatnonzero((places[rows.row_of] >= 0) & (states[rows.items] == Ended.OPEN))
        for part in in_parts(learnt):
            self._items.heed_stop()
            guesses = state.guesses[places[rows.row_of[part]]].tolist()
            outputs = (dict(zip(self._fields, map(standing.values.__getitem__, each), strict=True)) for each in guesses)
            self._window.recall.give(dict(zip(rows.items[part].tolist(), outputs, strict=True)), "cascade")
        return int(np.count_nonzero(states[rows.items[learnt]] == Ended.SUCCEEDED))

    def _texts(self) -> Iterator[tuple[int, str]]:
        items, leaders, mask = self._items, self._rows.leaders, self._run.services.secrets.mask_text
        frame = None
        if self._settings.text is None:
            sample = leaders[:: max(len(leaders) // _FRAME_SAMPLE, 1)]
            frame = Boilerplate([self._text(*each) for each in items.with_items(sorted(sample.tolist()))])
        order = np.argsort(leaders)
        for row, (index, item) in zip(order, items.with_items(map(int, leaders[order])), strict=True):
            text = self._text(index, item)
            yield row, mask(frame.inside(text) if frame else text)

    def _text(self, index: int, item: Json) -> str:
        scope = self._items.scope(index, item)
        if self._settings.text is None:
            messages = self._items.runner.prepare(scope)
            if not isinstance(self._step.examples, list):
                # Examples that differ from row to row would drown the row's own text.
                messages = [*(each for each in messages if each["role"] == "system"), messages[-1]]
            return "\n".join(map(text_of, messages))
        try:
            return render_text(self._settings.text, scope)
        except ItemError as error:
            which = describe_item(index, item, self._step.key)
            raise StepFailed(f"The `text` of `cascade` cannot be made for item {which}: {error}") from error


def _guarantee(asked: int, learnt: int, settings: CascadeSettings) -> str:
    return (
        f"The model was asked about {asked:,} rows, and {learnt:,} were learnt from its answers. With "
        f"{100 * settings.confidence:g}% confidence, at least {100 * settings.agree:g}% of all rows have the answer "
        "that the model would give. That says nothing of whether the model is right, and rare labels may fare worse."
    )
