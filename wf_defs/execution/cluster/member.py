"""What the coordinator and the workers of a run have in common."""

from functools import partial
from importlib import metadata

from wf_defs.engine.plans.plan import Plan
from wf_defs.engine.runs.run import Run
from wf_defs.spec.functions import function_source
from wf_defs.spec.steps import PromptStep, PythonStep
from wf_defs.steps.base import Services
from wf_resources.providers.shared_limits import SharedLimits
from wf_resources.storage.broker import Broker
from wf_resources.values import Json, digest


def share_limits(run: Run, broker: Broker) -> None:
    for provider in run.services.providers.values():
        provider.make_limits = partial(SharedLimits, broker=broker, run_id=run.id)


def version(run: Run) -> str:
    """Names all that decides what the run's steps do. Comments and layout play no part."""
    return digest([metadata.version("dagster-wf"), _definition(run.plan, run.services)])


def _definition(plan: Plan, services: Services) -> str:
    config, nodes = services.config, list(plan.every_node())
    called = {node.section.pipeline.name: node.section.pipeline for node in nodes}

    written = [plan.pipeline, *(pipeline for pipeline in called.values() if pipeline is not plan.pipeline)]
    parts: list[Json] = [
        config.model_dump(mode="json", serialize_as_any=True, exclude={"storage", "pipelines", "hooks", "notify"}),
        *(each.model_dump(mode="json", serialize_as_any=True) for each in written),
    ]
    for step in {node.step_name: node.step for node in nodes}.values():
        if isinstance(step, PythonStep):
            parts.append(function_source(services.project, step.python))
        elif isinstance(step, PromptStep):
            parts += [function_source(services.project, tool) for tool in step.tools if isinstance(tool, str)]
            agent = config.agent(step.agent)
            if not (provider := services.providers[agent.provider]).is_agent:
                parts.append(provider.identity(agent.model))
    return digest(parts)
