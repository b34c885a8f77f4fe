"""Compiles a pipeline into a Dagster job: an op for each step, and a nested graph for each `repeat` and `call`."""

from collections.abc import Iterator, Mapping
from typing import Any

import dagster as dg

from wf_defs.compiler.resources import ProjectResources, job_resources, used_by
from wf_defs.compiler.run_config import answer_schema, config_schema
from wf_defs.compiler.steps import RESULT, do_in_op
from wf_defs.engine.plans.plan import Block, Node, Plan
from wf_defs.execution import tags
from wf_defs.execution.executor import wf_executor
from wf_defs.execution.partitions import PartitionedJob
from wf_defs.execution.reaper import project_id
from wf_defs.execution.session import SESSION, Launcher, Session
from wf_defs.spec.project import Project
from wf_resources.secrets import Secrets
from wf_resources.values import Json, digest

_AFTER = "after"


def build_job(
    project: Project,
    plan: Plan,
    secrets: Secrets,
    launcher: Launcher | None = None,
    resources: ProjectResources | None = None,
) -> dg.JobDefinition:
    pipeline = plan.pipeline

    def onto_resources(config: Mapping[str, Json]) -> dict[str, Json]:
        mapped: dict[str, Json] = {"resources": {SESSION: {"config": config}}}
        if launcher and not launcher.verbose:
            mapped["loggers"] = {"console": {"config": {"log_level": "CRITICAL"}}}
        return mapped

    job_name = tags.dagster_name(pipeline.job_name)
    arguments: dict[str, Any] = {
        "name": job_name,
        "description": pipeline.description,
        "resource_defs": resources.for_job(plan) if resources else job_resources(project, plan, launcher),
        # Processing would make a float of every `number`, and round a long one.
        "config": dg.ConfigMapping(
            onto_resources, config_schema(pipeline, secrets), receive_processed_config_values=False
        ),
        "executor_def": wf_executor,
        "run_tags": {**tags.of_pipeline(pipeline), tags.PROJECT: project_id(project.root)},
        "tags": tags.of_pipeline(pipeline),
    }
    job = _graph(project, plan, None, (job_name,)).to_job(**arguments)
    if not pipeline.partitions:
        return job
    return PartitionedJob(pipeline, **{**arguments, "graph_def": job.graph, "resource_defs": job.resource_defs})


def answer_job(job: dg.JobDefinition) -> dg.JobDefinition:
    """The same ops, for the links that answer a question."""
    return job.graph.to_job(
        name=tags.answer_job(job.name),
        description=f"Answers a run of {job.name} that waits for approval. Open it by a link in that run's log.",
        resource_defs=job.resource_defs,
        config=dg.ConfigMapping(lambda config: {"resources": {SESSION: {"config": config}}}, answer_schema()),
        executor_def=wf_executor,
        run_tags=job.run_tags,
    )


def unique_name(*path: str) -> str:
    """Dagster wants the names of ops and graphs to differ across all jobs, and `a__b` could be made in two ways."""
    name = "__".join(path)
    is_plain = all("__" not in part and part == part.strip("_") for part in path)
    return name if is_plain else f"{name}_{digest(path)[:6]}"


def _graph(project: Project, plan: Plan, block: Block | None, path: tuple[str, ...]) -> dg.GraphDefinition:
    members = _members(plan, block)
    aliases: dict[Node, str] = {}
    for node in members:
        alias = tags.dagster_name(_label(node, block))
        while alias in aliases.values():
            alias += "_"
        aliases[node] = alias
    definitions: list[Any] = []
    dependencies: dict[Any, dict[str, Any]] = {}
    for node, alias in aliases.items():
        unique = unique_name(*path, alias)
        inner = node.block if node.block is not block else None
        definitions.append(_graph(project, plan, inner, (*path, alias)) if inner else _op(project, plan, node, unique))
        waits_for = (inner.start if inner else node).waits_for
        before = [dg.DependencyDefinition(aliases[other], RESULT) for other in waits_for if other in aliases]
        after = before[0] if len(before) == 1 else dg.MultiDependencyDefinition(before)
        dependencies[dg.NodeInvocation(unique, alias)] = {_AFTER: after} if before else {}
    mappings: dict[str, Any] = {}
    if block:
        start, end = aliases[block.start], aliases[block.end]
        into = dg.InputMapping(graph_input_name=_AFTER, mapped_node_name=start, mapped_node_input_name=_AFTER)
        out = dg.OutputMapping(graph_output_name=RESULT, mapped_node_name=end, mapped_node_output_name=RESULT)
        mappings = {"input_mappings": [into], "output_mappings": [out]}
    return dg.GraphDefinition(
        unique_name(*path),
        description=block.start.step.description if block else plan.pipeline.description,
        node_defs=definitions,
        dependencies=dependencies,
        **mappings,
    )


def _members(plan: Plan, block: Block | None) -> list[Node]:
    """A graph's nodes. A block inside it is stood for by its end."""
    if block is None:
        return list(plan.root.nodes.values())
    inner = [node for section in block.sections for node in (*section.nodes.values(), section.until) if node]
    return [block.start, *inner, block.end]


def _label(node: Node, block: Block | None) -> str:
    if block and node in (block.start, block.end):
        return node.role
    label = "until" if node.role == "until" else node.step.id
    return f"round_{node.section.round}_{label}" if node.section.round else label


def _op(project: Project, plan: Plan, node: Node, name: str) -> dg.OpDefinition:
    @dg.op(
        name=name,
        description=node.step.description or node.step.name,
        ins={_AFTER: dg.In(dg.Nothing)},
        out={RESULT: dg.Out(is_required=False)},
        required_resource_keys={SESSION, *used_by(project, [node.step] if node.role == "step" else [])},
        tags={tags.NODE: node.key, "kind": node.step.kind},
        pool=None if node.steers else plan.pipeline.pool,
    )
    def step(context: dg.OpExecutionContext) -> Iterator[Any]:
        session: Session = getattr(context.resources, SESSION)
        # The run's own plan has its overrides.
        yield from do_in_op(session, session.run.plan.nodes[node.key], context.log)

    return step
