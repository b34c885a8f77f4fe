"""Takes in the rows of a `read` step: masked, and in a trial or a preview no more of a long source than is needed."""

import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice

from wf_defs.engine.plans.plan import Node
from wf_defs.engine.runs.run import Run
from wf_defs.engine.steps.progress import Progress
from wf_defs.spec.links import all_references
from wf_defs.spec.steps import Step
from wf_defs.spec.templating.references import references, templates_in
from wf_resources.errors import StepError
from wf_resources.storage.rows import LONGEST_HELD, ROW_WEIGHT
from wf_resources.values import Json, encode, pieces

PREVIEW_SAMPLE = 2000
_ROWS_OF_A_TRIAL = 1000


def masking_warning(variables: list[str]) -> str:
    whose = f"the value of {' and '.join(variables)}" if variables else "a password or key of this project"
    return f"The data holds {whose}, which is a secret, and has *** in its place. Choose a less common one."


@dataclass
class Collector:
    run: Run
    node: Node
    progress: Progress
    collect: Callable[[Iterable[Json]], Sequence[Json]]

    def __call__(self, rows: Iterable[Json]) -> Sequence[Json]:
        source = iter(rows)
        try:
            return self.collect(self._masked(self._needed(source)))
        finally:
            getattr(source, "close", lambda: None)()

    def _masked(self, rows: Iterable[Json]) -> Iterator[Json]:
        secrets = self.run.services.secrets
        for piece in pieces(rows, 200):
            if self.run.canceled.is_set():
                raise StepError("Canceled.")
            if (masked := secrets.mask(piece)) is not piece:
                self.progress.warn(masking_warning(secrets.names_in(piece)))
            yield from masked

    def _needed(self, rows: Iterator[Json]) -> Iterable[Json]:
        options = self.run.options
        loops = self._loops_over_it() if options.limit is not None or options.preview else None
        if not loops or options.sample or (options.limit and any(step.where is not None for step in loops)):
            return rows
        first, weight = [], 0
        for row in rows:
            first.append(row)
            if (weight := weight + len(encode(row)) + ROW_WEIGHT) > LONGEST_HELD:
                break
        else:
            return first
        if options.limit:
            kept = list(islice(chain(first, rows), max(options.limit, min(len(first), _ROWS_OF_A_TRIAL))))
            self.progress.warn(f"The source is long, so this trial has read only its first {len(kept):,} rows.")
            return kept
        count, kept = _thinned(chain(first, rows))
        self.progress.total, self.progress.scale = len(kept), count / len(kept)
        self.progress.warn(f"The source has {count:,} rows. The estimate is scaled up from {len(kept):,} of them.")
        return kept

    def _loops_over_it(self) -> list[Step] | None:
        """The steps that go through its output with `for_each`, if nothing else looks at it."""
        node, section = self.node, self.node.section
        name = ("steps", node.step.id)
        siblings = list(section.nodes.values())
        ending = {each[:2] for template in templates_in(section.pipeline.output) for each in references(template)}
        is_given_out = node is siblings[-1] or not ending.isdisjoint({name, name[:1]})
        if section is not self.run.plan.root or is_given_out or node.step.for_each is not None:
            return None
        if node.step.variable or node.step.save_to or node.step.expect:
            return None
        loops = []
        for other in siblings:
            is_next = other.previous is node
            ways = {f"steps.{node.step.id}.output", *(["input"] if is_next else [])}
            is_loop = isinstance(other.step.for_each, str) and other.step.for_each.strip("{} ") in ways
            rest = other.step.model_copy(update={"for_each": None}) if is_loop else other.step
            read = {each[:2] for each in all_references(rest)}
            takes_input = is_next and (not is_loop or rest.input_schema or "input" in rest.model_fields_set)
            if (
                takes_input
                or not read.isdisjoint({name, name[:1]})
                or (is_next and not other.inner and ("input",) in read)
            ):
                return None
            loops += [other.step] * is_loop
        return loops


def spread(count: int, size: int) -> list[int]:
    """One from each of `size` equal stretches. Even steps would fall in with rows that come in a rhythm."""
    chance, size = random.Random(0), min(size, count)
    starts = [part * count // size for part in range(size)]
    return [
        start + int(chance.random() * (end - start)) for start, end in zip(starts, [*starts[1:], count], strict=False)
    ]


def _thinned(rows: Iterable[Json]) -> tuple[int, list[Json]]:
    """How many there are, and a sample from all over them."""
    kept, stride, count = [], 1, 0
    for count, row in enumerate(rows, 1):
        if count % stride == 0:
            kept.append(row)
            if len(kept) == 3 * PREVIEW_SAMPLE:
                # An odd stride does not fall in with rows that come in pairs.
                kept, stride = kept[2::3], stride * 3
    return count, [kept[index] for index in spread(len(kept), PREVIEW_SAMPLE)]
