"""Steps as Dagster assets."""

from collections.abc import Iterator

import dagster as dg

from wf_defs.engine.plan import Node, Plan
from wf_defs.engine.run import Run
from wf_resources.artifacts import Artifact


def asset_key(plan: Plan, name: str) -> dg.AssetKey:
    return dg.AssetKey([plan.pipeline.name, *name.split(".")])


def asset_definitions(plan: Plan) -> list[dg.AssetSpec]:
    return [
        dg.AssetSpec(
            asset_key(plan, name),
            deps=[asset_key(plan, other) for other in plan.waits_for(name)],
            description=step.description,
            group_name=plan.pipeline.job_name,
            kinds={step.kind},
        )
        for name, step in plan.steps.items()
        if step.save_output
    ]


def observations(run: Run, node: Node, artifact: Artifact | None) -> Iterator[dg.AssetMaterialization]:
    """What an op tells Dagster about its asset. With no artifact, the step failed."""
    if artifact and node.name and node.step.save_output and not run.options.preview:
        usage = run.progress[node.key].usage
        metadata = {"artifact": run.storage.artifacts.uri(artifact.ref), "calls": usage.calls, "tokens": usage.tokens}
        yield dg.AssetMaterialization(asset_key(run.plan, node.name), metadata=metadata)
