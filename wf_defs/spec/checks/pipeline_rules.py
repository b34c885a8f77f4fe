"""What concerns a pipeline as a whole: its name, inputs, order, size, budget and triggers."""

import re
from collections.abc import Callable, Iterable, Sequence
from datetime import date

from wf_defs.spec.asset_reads import asset_reads, step_of
from wf_defs.spec.checks.catalog import Catalog, Problems, unknown_name
from wf_defs.spec.checks.cron import cron_problem
from wf_defs.spec.checks.prompt_rules import unpriced
from wf_defs.spec.checks.step_rules import agents_of, given_inputs
from wf_defs.spec.graphs import cycle_through, reachable
from wf_defs.spec.inputs import input_problem
from wf_defs.spec.links import wait_graph
from wf_defs.spec.loading.pipeline import Draft
from wf_defs.spec.loading.validation import unknown
from wf_defs.spec.pipeline import AfterTrigger, CronTrigger, FilesTrigger, Pipeline, Trigger, job_name
from wf_defs.spec.steps import CallStep, PromptStep, RepeatStep, Step, all_steps, inner_steps
from wf_defs.spec.templates import render
from wf_defs.spec.templating.data import suggestion
from wf_defs.spec.templating.references import references, templates_in
from wf_resources.errors import WfError
from wf_resources.values import Json

MOST_OPS = 500


def pipeline_problems(draft: Draft, project: Catalog) -> Problems:
    pipeline = draft.pipeline
    yield from _name(draft, project)
    yield from unknown_name(project, "agent", pipeline.agent, agents_of(project), "agent")
    yield from unknown_name(project, "store", pipeline.store, project.config.stores, "store")
    for name, declared in pipeline.inputs.items():
        if not re.fullmatch(r"[\w-]+", name):
            yield ("inputs", name), f'the name of input "{name}" may hold only letters, digits, _ and -.'
        if not declared.required and (problem := input_problem(pipeline, name, declared.default)):
            yield ("inputs", name, "default"), f"the default of {problem}"
    yield from _order(pipeline.steps, draft)
    yield from _partitions(draft)
    yield from _tags_and_pool(pipeline)
    yield from _assets(draft, project)
    for place, trigger in zip(draft.trigger_places, pipeline.triggers, strict=False):
        yield from (((*place, *where), f"trigger: {problem}") for where, problem in _trigger(trigger, draft, project))
    calls = _graph(pipeline, project, _called)
    if cycle := cycle_through(pipeline.job_name, calls):
        step = next(s for s in all_steps(pipeline.steps) if isinstance(s, CallStep) and job_name(s.call) == cycle[1])
        yield (*draft.places[step.id], "call"), f"pipelines call each other in a cycle: {' -> '.join(cycle)}."
    else:
        yield from _size(draft, project)
    is_own = pipeline.budget and pipeline.budget.usd is not None
    if is_own or (project.config.budget and project.config.budget.usd is not None):
        which = "a `usd` budget" if is_own else "the `usd` budget in wf.yaml"
        for name in _unpriced(calls, project):
            problem = f'{which} needs a price, and provider "{name}" has none for the model that is used.'
            advice = "Give it, or the agent that has a model of its own, `price: {input: …, output: …}` in wf.yaml"
            yield ("budget", "usd") if is_own else ("steps",), f"{problem} {advice}, or budget `tokens` or `calls`."


def _name(draft: Draft, project: Catalog) -> Problems:
    name = draft.pipeline.name
    if not re.fullmatch(r"[A-Za-z0-9_-]+", name):
        tidy = re.sub(r"[^A-Za-z0-9_-]+", "_", name)
        yield ("name",), f'the name "{name}" may hold only letters, digits, _ and -. Write `name: {tidy}`.'
    for other in project.documents(name):
        if other is not draft.document:
            yield ("name",), f'{other.name} also makes a job named "{job_name(name)}". Give one another `name`.'


def _order(steps: Sequence[Step], draft: Draft) -> Problems:
    graph = wait_graph(steps)
    in_cycles: set[str] = set()
    for step in steps:
        place, subject = draft.places[step.id], f'step "{step.id}"'
        for index, needed in enumerate(step.needs or ()):
            if needed in draft.places and needed not in graph:
                problem = f'{subject} needs "{needed}", but `needs` names steps of the same list. Name its block.'
                yield (*place, "needs", index), problem
            elif needed not in graph:
                yield (*place, "needs", index), f"{subject}, in its `needs`: {unknown('step', needed, graph)}"
        if step.id not in in_cycles and (cycle := cycle_through(step.id, graph)):
            in_cycles.update(each for each in reachable(step.id, graph) if step.id in reachable(each, graph))
            advice = "A step waits for those it refers to, and for its `needs` or else the step above."
            if step.id not in (each.id for each in draft.pipeline.steps):
                advice += " For the round before, write last.ID.output."
            yield (*place, "needs"), f"steps wait for each other in a cycle: {' -> '.join(cycle)}. {advice}"
        if inner := inner_steps(step):
            yield from _order(inner, draft)


def _partitions(draft: Draft) -> Problems:
    pipeline, partitions = draft.pipeline, draft.pipeline.partitions
    if not (partitions and draft.has_all_keys):
        return
    declared = pipeline.inputs.get(partitions.input)
    if declared is None or declared.type != "string":
        problem = f"`input` gets the partition's key, which is text. Declare `{partitions.input}: {{type: string}}`"
        yield ("partitions", "input"), f"{problem} under `inputs`."
    for key in (partitions.values or ()) if declared and declared.type == "string" else ():
        if misfit := input_problem(pipeline, partitions.input, key):
            yield ("partitions", "values"), misfit
    if zone := _zone_problem(partitions.timezone):
        yield ("partitions", "timezone"), zone


def _tags_and_pool(pipeline: Pipeline) -> Problems:
    for name, value in pipeline.tags.items():
        if not re.fullmatch(r"([\w.-]{1,63}/)?[\w.-]{1,63}", name, re.ASCII):
            yield ("tags", name), f'the name of tag "{name}" may hold up to 63 letters, digits, _, - and ., and one /.'
        elif name.startswith(("wf/", ".dagster/", "dagster/partition")):
            yield ("tags", name), f'wf sets the tag "{name}" itself. Choose another name.'
        elif value is None:
            yield ("tags", name), f'tag "{name}" has no value. Give it one, or "".'
    if pipeline.pool is not None and not re.fullmatch(r"\S+", pipeline.pool):
        yield ("pool",), "`pool` must be a name with no spaces, such as models."


def _assets(draft: Draft, project: Catalog) -> Problems:
    """Checks the reads of other pipelines' assets. Only Dagster knows of any other key."""
    for step, key in asset_reads(draft.pipeline.steps):
        (name, wanted), where = step_of(key), (*draft.places[step.id], "read", "asset")
        other = project.draft(name)
        if not (wanted and other and other.pipeline.name == name):
            continue
        kept = _asset_names(other.pipeline.steps, project, {name})
        if other is draft:
            yield where, f'step "{step.id}" reads an asset of its own pipeline. Write steps.{wanted}.output.'
        elif wanted not in kept and not other.damaged:
            yield where, f'step "{step.id}", in pipeline "{name}": {unknown("kept step", wanted, kept)}'
        elif cycle := cycle_through(draft.pipeline.job_name, _graph(draft.pipeline, project, _read_from)):
            yield where, f"pipelines read each other's assets in a cycle: {' -> '.join(cycle)}."


def _asset_names(steps: Sequence[Step], project: Catalog, callers: set[str]) -> list[str]:
    names = []
    for step in steps:
        names += [step.id] * step.save_output
        if step.for_each is None and isinstance(step, RepeatStep):
            names += _asset_names(step.repeat.steps, project, callers)
        elif step.for_each is None and isinstance(step, CallStep) and step.call not in callers:
            inner = called.pipeline.steps if (called := project.draft(step.call)) else []
            names += [f"{step.id}.{name}" for name in _asset_names(inner, project, {*callers, step.call})]
    return names


def _read_from(pipeline: Pipeline) -> Iterable[str]:
    return [*_called(pipeline), *(step_of(key)[0] for _, key in asset_reads(pipeline.steps) if "/" in key)]


def _trigger(trigger: Trigger, draft: Draft, project: Catalog) -> Problems:
    pipeline = draft.pipeline
    path_input = trigger.input if isinstance(trigger, FilesTrigger) else None
    partitions = pipeline.partitions
    filled = partitions.input if partitions and isinstance(trigger, CronTrigger) else path_input
    yield from given_inputs(draft, trigger.inputs, "inputs", also=filled)
    key = trigger.inputs.get(partitions.input) if partitions else None
    if partitions and key and not any(templates_in(key)) and (problem := partitions.key_problem(key)):
        yield ("inputs", partitions.input), problem
    for name, value in trigger.inputs.items():
        if any(templates_in(value)) and (problem := _rendering_problem(pipeline, name, value)):
            yield ("inputs", name), problem
    if path_input and draft.has_all_keys:
        is_text = path_input in pipeline.inputs and pipeline.inputs[path_input].type == "string"
        if not is_text:
            yield ("input",), f"`input` gets a file's path, but {input_problem(pipeline, path_input, 'a path')}"
    if isinstance(trigger, CronTrigger):
        if problem := cron_problem(trigger.cron):
            yield ("cron",), f'"{trigger.cron}" is not a cron line: {problem}'
        if problem := _zone_problem(trigger.timezone):
            yield ("timezone",), problem
        if trigger.lookback and draft.has_all_keys and not (partitions and partitions.cadence):
            yield ("lookback",), "`lookback` needs hourly, daily, weekly or monthly `partitions`."
    elif isinstance(trigger, AfterTrigger):
        followed = _graph(pipeline, project, _followed) | {pipeline.job_name: [job_name(trigger.after)]}
        if not project.draft(trigger.after):
            yield ("after",), unknown("pipeline", trigger.after, project.names())
        elif cycle := cycle_through(pipeline.job_name, followed):
            yield ("after",), f"`after` forms a loop, a cycle of runs with no end: {' -> '.join(cycle)}."


def _rendering_problem(pipeline: Pipeline, name: str, value: Json) -> str | None:
    advice = "A trigger's `inputs` may use {{ run.date }}, and no other name."
    try:
        for template in templates_in(value):
            if other := next((each for each in references(template) if each[:2] != ("run", "date")), None):
                return f'input "{name}" reads {".".join(other)}. {advice}'
        rendered = render(value, {"run": {"date": date.today().isoformat()}})
    except WfError as error:
        return f'input "{name}" cannot be rendered. {error}'
    return input_problem(pipeline, name, rendered) if name in pipeline.inputs else None


def _zone_problem(name: str) -> str | None:
    if name == "UTC":
        return None
    import zoneinfo

    try:
        zoneinfo.ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        near = suggestion(name, sorted(zoneinfo.available_timezones()))
        return f'there is no time zone "{name}".{near or " Write one such as Europe/Paris."}'
    return None


def _called(pipeline: Pipeline) -> Iterable[str]:
    return (step.call for step in all_steps(pipeline.steps) if isinstance(step, CallStep))


def _followed(pipeline: Pipeline) -> Iterable[str]:
    return (trigger.after for trigger in pipeline.triggers if isinstance(trigger, AfterTrigger))


def _graph(start: Pipeline, project: Catalog, edges: Callable[[Pipeline], Iterable[str]]) -> dict[str, list[str]]:
    """The pipelines that `start` leads to, by their job names."""
    graph: dict[str, list[str]] = {}
    pending = [start]
    for pipeline in pending:
        if pipeline.job_name not in graph:
            others = [draft.pipeline for name in edges(pipeline) if (draft := project.draft(name))]
            graph[pipeline.job_name] = [other.job_name for other in others]
            pending += others
    return graph


def _size(draft: Draft, project: Catalog) -> Problems:
    """A step with `for_each` is one op, and what each of its items goes through is laid out by itself."""
    top, counted = draft.pipeline.steps, dict[str, int]()
    sizes = {step.id: _size_inside(step, project, counted) for step in all_steps(top)}
    too_many = f"steps; the limit is {MOST_OPS}. Lower `max`"
    if (ops := _count_ops(top, project, counted)) > MOST_OPS:
        largest = max(top, key=lambda step: sizes[step.id] * (step.for_each is None))
        problem = f"with its rounds and calls laid out, the pipeline has {ops:,} {too_many}, or use `for_each`."
        yield (*draft.places[largest.id], "repeat", "max"), problem
    for step in all_steps(top):
        if step.for_each is not None and sizes[step.id] > MOST_OPS:
            problem = (
                f'step "{step.id}": with its rounds and calls laid out, an item has {sizes[step.id]:,} {too_many}.'
            )
            yield (*draft.places[step.id], "repeat", "max"), problem


def _count_ops(steps: Sequence[Step], project: Catalog, counted: dict[str, int]) -> int:
    return len(steps) + sum(_size_inside(step, project, counted) for step in steps if step.for_each is None)


def _size_inside(step: Step, project: Catalog, counted: dict[str, int]) -> int:
    if isinstance(step, RepeatStep):
        return 1 + step.repeat.max * (1 + _count_ops(step.repeat.steps, project, counted))
    if isinstance(step, CallStep) and (called := project.draft(step.call)):
        if step.call not in counted:
            counted[step.call] = 0
            counted[step.call] = _count_ops(called.pipeline.steps, project, counted)
        return 1 + counted[step.call]
    return _count_ops(inner_steps(step), project, counted)


def _unpriced(pipelines: Iterable[str], project: Catalog) -> set[str]:
    steps = [step for name in pipelines if (draft := project.draft(name)) for step in all_steps(draft.pipeline.steps)]
    agents = {step.agent for step in steps if isinstance(step, PromptStep)}
    return {name for agent in agents for name in unpriced(agent, project)}
