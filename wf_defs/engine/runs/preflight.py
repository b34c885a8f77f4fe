"""The checks that need a run's inputs and environment. They too come before the first token is paid for."""

import shutil
from collections.abc import Iterator, Mapping

from wf_defs.engine.plans.plan import Node, Plan
from wf_defs.spec.inputs import resolve_inputs
from wf_defs.spec.loading.document import refuse
from wf_defs.spec.project import Project
from wf_defs.spec.steps import PromptStep, RunStep, Step, WriteStep
from wf_defs.spec.templating.references import references, templates_in
from wf_resources.agents.base import AgentProvider
from wf_resources.errors import UsageError
from wf_resources.mcp_servers.settings import McpSettings
from wf_resources.providers import PROVIDERS
from wf_resources.secrets import VARIABLE, Secrets
from wf_resources.values import Json, encode
from wf_resources.workspace.sandbox import landlock, namespaces


def check_inputs(project: Project, plan: Plan, given: Mapping[str, Json]) -> None:
    refuse(project.mistakes(plan.pipeline.name, resolve_inputs(plan.pipeline, given)))


def check_environment(project: Project, plan: Plan, secrets: Secrets) -> None:
    """Only steps that are sure to run count: a branch that is not taken needs no key."""
    missing: dict[str, str] = {}
    for node in filter(_is_sure_to_run, plan.every_node()):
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


def check_machine(project: Project, plan: Plan, secrets: Secrets) -> None:
    """Refuses a run that would pay for one step and then be unable to start another.

    Where nothing is paid for first, the step fails in its turn. Workers run on other machines than this.
    """
    has_paid = False
    for node in () if project.config.storage.queue else filter(_is_sure_to_run, plan.every_node()):
        lack = _lack(project, node, secrets)
        if not lack:
            has_paid |= isinstance(node.step, PromptStep)
        elif not any(each.step.continue_on_error for each in node.with_blocks()):
            if has_paid:
                raise UsageError(secrets.mask_text(f'Step "{node.step_name}" could not start, because {lack}.'))
            return


def _is_sure_to_run(node: Node) -> bool:
    return all(each.step.condition is None for each in node.with_blocks())


def _lack(project: Project, node: Node, secrets: Secrets) -> str | None:
    step = node.step
    is_confined = isinstance(step, RunStep) and step.is_confined
    if isinstance(step, PromptStep):
        for server, entry in _servers(project, step):
            if entry.command and not _is_installed(entry.command[0], project):
                return f'the program "{entry.command[0]}" of MCP server "{server}" was not found. Install it'
        name = project.config.agent(step.agent).provider
        settings = project.config.providers[name]
        provider = PROVIDERS[settings.type](name, settings, secrets, project.root)
        if isinstance(provider, AgentProvider):
            is_confined = step.sandbox is not False
            has_own_path = "PATH" in step.env or "PATH" in node.section.env
            if not (settings.fallback or has_own_path) and (program := provider.missing_program()):
                return f'the program "{program}" of provider "{name}" was not found. Install it, or give its full path'
    if not (is_confined and isinstance(step, PromptStep | RunStep)):
        return None
    if not landlock.version():
        return landlock.ABSENT
    from wf_resources.workspace.sandbox.proxy import can_close_network

    networks = [getattr(step, "network", None), step.agent and project.config.agent(step.agent).network]
    return None if "open" in networks or can_close_network() else namespaces.FORBIDDEN


def _variables(project: Project, step: Step) -> Iterator[tuple[str, str]]:
    for template in templates_in(step.env):
        for name, *fields in references(template):
            if name == "secrets" and fields:
                yield fields[0], f'step "{step.id}"'
    if isinstance(step, WriteStep) and isinstance(step.write, dict):
        yield from _unset(step.write.get("sql"), f'step "{step.id}"')
    if isinstance(step, PromptStep | RunStep) and step.agent:
        agent = project.config.agent(step.agent)
        if isinstance(step, RunStep) or PROVIDERS[project.config.providers[agent.provider].type].is_agent:
            yield from ((variable, f'agent "{step.agent}"') for variable in agent.env)
    if isinstance(step, PromptStep):
        provider = project.config.agent(step.agent).provider
        settings = project.config.providers[provider]
        if not settings.fallback:
            # In a command, `${X}` may be meant for its shell.
            yield from _unset(settings.model_dump(exclude_unset=True, exclude={"command"}), f'provider "{provider}"')
        for server, entry in _servers(project, step):
            yield from _unset([entry.model_dump(), [f"${{{name}}}" for name in entry.env]], f'MCP server "{server}"')


def _unset(written: Json, user: str) -> Iterator[tuple[str, str]]:
    """The variables that have no default."""
    return ((found["name"], user) for found in VARIABLE.finditer(encode(written).decode()) if found["default"] is None)


def _servers(project: Project, step: PromptStep) -> Iterator[tuple[str, McpSettings]]:
    return ((tool.mcp, project.config.mcp[tool.mcp]) for tool in step.tools if not isinstance(tool, str) and tool.mcp)


def _is_installed(program: str, project: Project) -> bool:
    return "${" in program or bool(shutil.which(project.root / program if "/" in program else program))
