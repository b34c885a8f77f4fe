"""Which steps wait for which."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from wf_defs.spec.graphs import reachable
from wf_defs.spec.steps import Step, all_steps, inner_steps
from wf_defs.spec.templating.references import Reference, closing_templates, references, templates_in, templates_of
from wf_resources.values import Json

_MADE_BY_STEPS = {"steps", "input", "last", "vars", "stores"}


@dataclass(frozen=True, slots=True)
class Links:
    waits_for: tuple[str, ...]
    previous: str | None
    """Whose output is the step's default input."""


def links(steps: Sequence[Step]) -> dict[str, Links]:
    """Links one list of siblings. A step inside a block counts as the block."""
    ids = [step.id for step in steps]
    position = {step_id: index for index, step_id in enumerate(ids)}
    makers: dict[Reference, list[str]] = {}
    for step in steps:
        for made in _made_by(step):
            makers.setdefault(made, []).append(step.id)
    waits_for: dict[str, list[str]] = {}
    previous: dict[str, str | None] = {}
    from_below: list[tuple[str, str]] = []
    for index, step in enumerate(steps):
        needed = ids[index - 1 : index] if step.needs is None else [each for each in step.needs if each in position]
        previous[step.id] = needed[-1] if needed else None
        for read in sorted(_read_by(step)):
            found = makers.get(read, [])
            above = [each for each in found if position[each] < index]
            if read[0] == "steps" and len(read) > 1:
                needed += found
            elif above:
                needed += above
            else:
                from_below += [(step.id, each) for each in found if each != step.id]
        waits_for[step.id] = needed
    for reader, maker in from_below:
        # A step that runs after the reader anyway can only have made the value in an earlier round.
        if reader not in reachable(maker, waits_for):
            waits_for[reader].append(maker)
    return {each: Links(tuple(dict.fromkeys(waits_for[each])), previous[each]) for each in ids}


def wait_graph(steps: Sequence[Step]) -> dict[str, tuple[str, ...]]:
    """For each of these siblings, the ones that it waits for directly."""
    return {step_id: link.waits_for for step_id, link in links(steps).items()}


def own_references(step: Step) -> set[Reference]:
    return {reference for template in templates_of(step) for reference in references(template)}


def all_references(step: Step) -> set[Reference]:
    """What the step reads, and what the steps inside it read from outside it."""
    inside = {reference for template in closing_templates(step) for reference in references(template)}
    inside.update(*map(all_references, inner_steps(step)))
    own = {("steps", each.id) for each in all_steps(inner_steps(step))}
    return own_references(step) | {reference for reference in inside if reference[:2] not in own}


def paths_are_trusted(step: Step, template: Json) -> bool:
    """Whether the template is free of all that steps make, also by way of the step's `env` or its items."""
    pending = list(templates_in(template))
    for each in pending:
        for name, *fields in references(each):
            if name in _MADE_BY_STEPS:
                return False
            source = {"item": ("for_each",), "env": ("env", *fields[:1])}.get(name)
            if source:
                pending += [
                    own for own in templates_of(step) if own.where[: len(source)] == source and own not in pending
                ]
    return True


def _made_by(step: Step) -> Iterator[Reference]:
    """Each name that the step gives a value, and the whole that the name is part of."""
    for each in all_steps([step]):
        names: list[Reference] = [("steps", each.id), *(("run", "files", name) for name in each.files)]
        if each.variable:
            names.append(("vars", each.variable))
        for name in names:
            yield from (name, name[:-1])


def _read_by(step: Step) -> set[Reference]:
    return {_name(reference) for reference in all_references(step)}


def _name(reference: Reference) -> Reference:
    return reference[: 3 if reference[0] == "run" else 2]
