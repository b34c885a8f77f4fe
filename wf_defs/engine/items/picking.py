"""Which of a list's items a step takes."""

import contextlib
import re
from array import array
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

from wf_defs.engine.runs.options import Options
from wf_defs.engine.steps.endings import StepFailed
from wf_defs.engine.steps.reading import PREVIEW_SAMPLE, spread
from wf_defs.engine.steps.scope import Names
from wf_defs.engine.steps.setup import StepSetup
from wf_defs.spec.merging import has_failed
from wf_defs.spec.templates import evaluate, holds, render
from wf_defs.spec.templating.lazy import Layer
from wf_defs.spec.templating.placeholder import Placeholder
from wf_defs.steps.base import Scope
from wf_resources.errors import TemplateError
from wf_resources.values import Json, LongList, elements_at

_ERROR = re.compile(r"\b_error\b")


class Picked(NamedTuple):
    values: Sequence[Json]
    indices: Sequence[int]
    """Where each stood in the whole list."""
    scale: float = 1.0
    """How many items each stands for."""


def pick_items(setup: StepSetup, names: Names) -> Picked | None:
    """None unless the step has `for_each`."""
    step, run, source = setup.step, names.flow.run, setup.step.for_each
    if source is None:
        return None
    values = evaluate(source, names.scope) if isinstance(source, str) else render(source, names.scope)
    if isinstance(values, Placeholder):
        return Picked([values], [0])
    if not isinstance(values, list | LongList):
        kinds = {dict: "a mapping", str: "text", type(None): "none (was its step skipped?)"}
        raise StepFailed(f"`for_each: {source}` must give a list, but gives {kinds.get(type(values), values)}.")

    def is_wanted(item: Json, index: int) -> bool:
        with contextlib.suppress(TemplateError):
            return is_taken(setup, names, names.for_item(item, index))
        return True

    options = run.options
    if options.sample and len(values) > options.sample and run.plan.pairs_by_index:
        setup.progress.warn("The sample is the first items, since lists are paired by `index`. `merge` avoids that.")
        options = replace(options, limit=options.sample, sample=None)
    picked = _pick(values, options, None if step.where is None else is_wanted, setup.collect)
    if run.options.preview:
        # The output of another `for_each` has its real length, even if its elements are made up or a sample.
        like = [other for other in list(run.progress.values()) if other.total == len(values)]
        if names.simulated and not like and not names.flow.depth:
            setup.progress.warn("The number of its items comes from simulated values, so the estimate is partial.")
        if picked.scale > 1:
            setup.progress.warn(f"The estimate is scaled up from {len(picked.values):,} of {len(values):,} items.")
        elif like and picked.values is values:
            picked = picked._replace(scale=like[-1].scale)
    return picked


def is_taken(setup: StepSetup, names: Names, scope: Scope) -> bool:
    """A row that failed in an earlier step passes through, unless `where` asks about its error."""
    item, where = scope["item"], setup.step.where
    asks_about_errors = isinstance(where, str) and _ERROR.search(where)
    if not asks_about_errors and has_failed(item):
        return False
    try:
        # A preview cannot know, so it counts the item in.
        return where is None or holds(where, scope) or names.simulated
    except TemplateError:
        if not asks_about_errors or not isinstance(item, dict) or "_error" in item:
            raise
        return holds(where, Layer({"item": {**item, "_error": None}}, scope))


def _pick(
    values: Sequence[Json],
    options: Options,
    is_wanted: Callable[[Json, int], bool] | None,
    collect: Callable[[Iterable[Json]], Sequence[Json]],
) -> Picked:
    """A trial counts only the items that `where` lets through."""
    count = len(values)
    if options.limit is not None and count > options.limit:
        wanted = (index for index, item in enumerate(values) if is_wanted is None or is_wanted(item, index))
        end = next(islice(wanted, options.limit - 1, None), count - 1) + 1
        return Picked(collect(islice(values, end)), range(end))
    if options.sample is not None and count > options.sample:
        among = array("I", (i for i, item in enumerate(values) if is_wanted(item, i))) if is_wanted else range(count)
        indices = [among[position] for position in spread(len(among), options.sample)]
        return Picked(collect(elements_at(values, indices)), indices)
    if options.preview and isinstance(values, LongList) and count > PREVIEW_SAMPLE:
        indices = spread(count, PREVIEW_SAMPLE)
        return Picked(list(values.at(indices)), indices, count / PREVIEW_SAMPLE)
    return Picked(values, range(count))
