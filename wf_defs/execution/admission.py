"""What must hold before a new run starts, whoever starts it. It does not import Dagster, so a refusal is quick."""

import copy
from collections.abc import Collection
from dataclasses import replace

from wf_defs.engine.plans.plan import Plan
from wf_defs.engine.runs.options import Options
from wf_defs.engine.runs.preflight import check_environment, check_inputs, check_machine
from wf_defs.execution.selection import named_nodes
from wf_defs.spec.inputs import resolve_inputs
from wf_defs.spec.project import Project
from wf_defs.spec.steps import PromptStep
from wf_resources.errors import UsageError
from wf_resources.secrets import Secrets


def planned(project: Project, name: str, options: Options) -> tuple[Project, Plan]:
    """The project and the pipeline as a run with these options sees them."""
    project = project.overridden(name, options.overrides)
    return project, Plan(project.pipeline(name), project.pipeline)


def admit(
    project: Project,
    plan: Plan,
    options: Options,
    secrets: Secrets,
    *,
    whole: bool = True,
    replaced: Collection[str] = (),
) -> None:
    """Raises UsageError if the run cannot start. `whole`: no op was left out. `replaced`: providers."""
    for name, count in (("limit", options.limit), ("sample", options.sample)):
        if count is not None and (type(count) is not int or count < 1):
            raise UsageError(f"`{name}` must be 1 or more, as an integer, but it is {count!r}.")
    if options.limit and options.sample:
        raise UsageError("`limit` takes the first items, and `sample` items from all over the list. Give one of them.")
    needed = needed_part(project, plan, options, replaced)
    check_inputs(project, plan, options.inputs)
    if partitions := plan.pipeline.partitions:
        key = resolve_inputs(plan.pipeline, options.inputs)[partitions.input]
        if problem := partitions.key_problem(key):
            raise UsageError(f"The {problem}")
    if not options.preview:
        check_environment(project, needed, secrets)
        if whole and not options.only:
            check_machine(project, needed, secrets)


def needed_part(project: Project, plan: Plan, options: Options, replaced: Collection[str] = ()) -> Plan:
    """The nodes whose keys and programs must be there: not those that `only` leaves out, or of a replaced provider.

    It is for checks alone: the nodes that items go through stand among the others.
    """
    needed = plan.upstream(named_nodes(plan, options.only)) if options.only else set(plan.nodes.values())
    part = copy.copy(plan)
    part.nodes = {}
    for node in (each for outer in plan.nodes.values() if outer in needed for each in outer.with_inner()):
        if not (isinstance(node.step, PromptStep) and project.config.agent(node.step.agent).provider in replaced):
            part.nodes[node.key] = replace(node, inner=None)
    return part
