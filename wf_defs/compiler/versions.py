"""What lets Dagster tell that an asset is out of date: the versions of its code, and of what it was made from."""

import dagster as dg

from wf_defs.compiler.lineage import hidden_sources, upstream_assets
from wf_defs.engine.plans.plan import Node, Plan
from wf_defs.execution.session import Session
from wf_defs.spec.functions import function_source
from wf_defs.spec.project import Project
from wf_defs.spec.steps import PromptStep, PythonStep
from wf_resources.values import Json, digest

CODE_VERSION, DATA_VERSION = "dagster/code_version", "dagster/data_version"

_NOT_CODE = {"name", "description", "contact", "metadata", "concurrency", "retries", "timeout", "batch", "steps"}


def code_version(project: Project, plan: Plan, node: Node) -> str:
    """Changes with the step, its functions and its model, and with the steps that only it keeps the work of."""
    node = _in_first_round(plan, node)
    nodes = [inner for each in (node, *hidden_sources(plan, node)) for inner in each.with_inner()]
    parts: dict[str, Json] = {}
    for each in nodes:
        step = each.step
        left_out: Json = {**dict.fromkeys(_NOT_CODE, True), "repeat": {"steps"}}
        own: list[Json] = [step.model_dump(mode="json", exclude=left_out, exclude_defaults=True), each.section.env]
        if isinstance(step, PythonStep):
            own.append(function_source(project.root, step.python))
        elif isinstance(step, PromptStep):
            agent = project.config.agent(step.agent)
            provider = project.config.providers[agent.provider]
            own += [agent.model_dump(mode="json", exclude={"price"}, exclude_defaults=True), provider.type]
            own += [agent.model or provider.model]
            own += [function_source(project.root, tool) for tool in step.tools if isinstance(tool, str)]
        parts.setdefault(each.step_name, own)
    return digest(parts)[:12]


def version_tags(session: Session, node: Node, data_version: str) -> dict[str, str]:
    """Makes the tags that Dagster puts on the outputs of an asset's op, but on no event that an op reports."""
    run = session.run
    found = {CODE_VERSION: code_version(session.project, run.plan, node), DATA_VERSION: data_version}
    found["dagster/data_version_is_user_provided"] = "true"
    for path in upstream_assets(run.plan, _in_first_round(run.plan, node)):
        is_own = path[0] == run.record.pipeline
        wanted = dg.AssetRecordsFilter(
            dg.AssetKey(path), asset_partitions=[run.record.partition] if is_own and run.record.partition else None
        )
        records = session.instance.fetch_materializations(wanted, limit=1).records
        if not (records or is_own):
            records = session.instance.fetch_observations(wanted, limit=1).records
        event = records and (records[0].asset_materialization or records[0].asset_observation)
        theirs = (event.tags or {}) if event else {}
        found[f"dagster/input_data_version/{'/'.join(path)}"] = theirs.get(DATA_VERSION, "INITIAL")
        found[f"dagster/input_event_pointer/{'/'.join(path)}"] = str(records[0].storage_id) if records else "NULL"
    return found


def _in_first_round(plan: Plan, node: Node) -> Node:
    return next(each for each in plan.nodes.values() if each.name == node.name)
