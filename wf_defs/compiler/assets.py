"""Steps as Dagster assets. Both the pipeline's job and its multi-asset materialize them."""

import re

import dagster as dg

from wf_defs.compiler.lineage import is_asset, upstream_assets
from wf_defs.compiler.previews import code, shortened
from wf_defs.compiler.versions import code_version
from wf_defs.engine.plans.plan import Node, Plan
from wf_defs.execution.approval import launchpad_url
from wf_defs.execution.partitions import partitions_definition
from wf_defs.spec.project import Project
from wf_defs.spec.steps import PromptStep, RepeatStep, Step
from wf_resources.secrets import Secrets
from wf_resources.values import Json

_ADDRESS = re.compile(r"[a-z0-9_+-]+(\.[a-z0-9_+-]+)*@([a-z0-9]+(-+[a-z0-9]+)*\.)+[a-z]{2,}", re.IGNORECASE | re.ASCII)


def asset_key(plan: Plan, name: str) -> dg.AssetKey:
    return dg.AssetKey([plan.pipeline.name, *name.split(".")])


def asset_nodes(plan: Plan) -> dict[str, Node]:
    """Gives a node for each step that keeps its output, by name. In a `repeat` it is the first round's."""
    nodes: dict[str, Node] = {}
    for node in plan.nodes.values():
        if is_asset(node):
            nodes.setdefault(node.step_name, node)
    return nodes


def asset_specs(project: Project, plan: Plan, job: str, secrets: Secrets) -> list[dg.AssetSpec]:
    specs, partitions = [], partitions_definition(plan.pipeline)
    for name, node in asset_nodes(plan).items():
        step, kinds = node.step, [node.step.kind]
        metadata: dict[str, Json] = {"file": _file(project, node)}
        if isinstance(step, PromptStep):
            agent = project.config.agent(step.agent)
            kinds.append(project.config.providers[agent.provider].type)
            metadata.update(agent=step.agent, prompt_template=shortened(step.prompt))
        metadata.update(step.metadata)
        contact = step.contact or node.section.pipeline.contact or plan.pipeline.contact
        specs.append(
            dg.AssetSpec(
                asset_key(plan, name),
                deps=[dg.AssetKey(path) for path in upstream_assets(plan, node)],
                description=secrets.mask_text(step.description or step.name or _gist(step)),
                group_name=job,
                code_version=code_version(project, plan, node),
                partitions_def=partitions,
                skippable=True,
                kinds={re.sub(r"[^A-Za-z0-9_.-]", "_", kind) for kind in kinds},
                owners=[_owner(contact)] if contact else None,
                metadata={**secrets.mask(metadata), "launchpad": dg.MetadataValue.url(launchpad_url(job))},
            )
        )
    return specs


def _file(project: Project, node: Node) -> str:
    return project.documents(node.section.pipeline.name)[0].name


def _gist(step: Step) -> str:
    """Describes a step that has no description, by its kind and the start of its value."""
    if isinstance(step, RepeatStep):
        return code(f"repeat until: {step.repeat.until}")
    value = getattr(step, step.kind, None)
    return code(f"{step.kind}: {shortened(value, 80)}" if isinstance(value, str) else step.kind)


def _owner(contact: str) -> str:
    """Dagster knows only email addresses and teams."""
    if address := _ADDRESS.search(contact):
        return address[0]
    return f"team:{contact.removeprefix('team:') or contact}"
