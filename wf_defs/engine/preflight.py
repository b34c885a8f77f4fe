"""The checks that need a run's inputs and environment. They too come before the first token is paid for."""

from collections.abc import Iterator, Mapping

from wf_defs.engine.plan import Plan
from wf_defs.spec.document import refuse
from wf_defs.spec.inputs import resolve_inputs
from wf_defs.spec.project import Project
from wf_defs.spec.references import references, templates_in
from wf_defs.spec.steps import PromptStep, Step
from wf_resources.errors import UsageError
from wf_resources.secrets import VARIABLE, Secrets
from wf_resources.values import Json, encode


def check_inputs(project: Project, plan: Plan, given: Mapping[str, Json]) -> None:
    refuse(project.mistakes(plan.pipeline.name, resolve_inputs(plan.pipeline, given)))


def check_environment(project: Project, plan: Plan, secrets: Secrets) -> None:
    """Only steps that are sure to run count: a branch that is not taken needs no key."""
    missing: dict[str, str] = {}
    for node in plan.nodes.values():
        if all(each.step.condition is None for each in (node, *(block.start for block in node.enclosing()))):
            for variable, user in _variables(project, node.step):
                if variable not in secrets.environment:
                    missing.setdefault(variable, user)
    if missing:
        raise UsageError(
            "\n".join(
                f"The environment variable {variable} is not set, and {user} needs it. Export it, or add it to .env."
                for variable, user in missing.items()
            )
        )


def _variables(project: Project, step: Step) -> Iterator[tuple[str, str]]:
    for template in templates_in(step.env):
        for name, *fields in references(template):
            if name == "secrets" and fields:
                yield fields[0], f'step "{step.id}"'
    if isinstance(step, PromptStep):
        provider = project.config.agent(step.agent).provider
        settings = project.config.providers[provider]
        if not settings.fallback:
            # In a command, `${X}` may be meant for its shell.
            written = settings.model_dump(exclude_unset=True, exclude={"command"})
            for found in VARIABLE.finditer(encode(written).decode()):
                if found["default"] is None:
                    yield found["name"], f'provider "{provider}"'
