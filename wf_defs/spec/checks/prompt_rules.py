"""What a `prompt` step may say."""

import re
from collections.abc import Iterator

from wf_defs.spec.checks.catalog import Catalog, Problems, unknown_name
from wf_defs.spec.checks.learning_rules import cascade_problems, nearest_problems
from wf_defs.spec.config import Agent, Config
from wf_defs.spec.functions import tool_problem
from wf_defs.spec.graphs import reachable
from wf_defs.spec.loading.config import provider_class
from wf_defs.spec.loading.pipeline import Draft
from wf_defs.spec.steps import PromptStep
from wf_defs.spec.steps.prompt import ToolSource, tool_name
from wf_defs.spec.templates import is_template
from wf_resources.secrets import Secrets

_IN_SINGLE_BRACES = re.compile(r"\{ ?(input|item|(?:item|inputs?|steps|vars)(?:\.\w+)+) ?\}")
_BARE_REFERENCE = re.compile(r"item|steps\.\w+\.output(\.\w+)*|(item|inputs)\.(?!(?i:png|jpe?g|gif|webp|pdf)$)\w+")


def prompt_problems(step: PromptStep, draft: Draft, project: Catalog) -> Problems:
    if not step.prompt.strip():
        yield ("prompt",), "the prompt is empty."
    elif not is_template(step.prompt):
        yield from _single_braces(step)
    yield from _beyond_provider(step, project.config)
    yield from _tools(step, project)
    if step.id not in draft.damaged:
        yield from cascade_problems(step, project)
        yield from nearest_problems(step, project)
    if "max_turns" in step.model_fields_set and not step.tools and step.id not in draft.damaged:
        yield ("max_turns",), "`max_turns` needs `tools`."
    elif step.tools and step.max_turns == 1:
        yield ("max_turns",), "with one turn, the model could never answer after a tool. Allow 2 or more."
    for entry in step.attach if isinstance(step.attach, list) else [step.attach]:
        if not (isinstance(entry, str | list | None) or (isinstance(entry, dict) and "path" in entry)):
            yield ("attach",), "`attach` takes a path, a row with a `path`, or a list of those."
        elif isinstance(entry, str) and _BARE_REFERENCE.fullmatch(entry):
            yield ("attach",), f'`attach` would be the very text {entry}. For its value, write "{{{{ {entry} }}}}".'


def unpriced(agent: Agent, project: Catalog) -> Iterator[str]:
    """The agent's provider and fallbacks whose calls for it would have no known cost."""
    config = project.config
    for name in _providers(agent, config):
        kind = provider_class(config, name)
        if kind and not kind.reports_cost:
            provider = kind(name, config.providers[name], Secrets(project.root), project.root)
            pricing = (
                provider.pricing_for(agent.model, agent.price) if name == agent.provider else provider.pricing_for(None)
            )
            if not pricing.is_known:
                yield name


def _providers(agent: Agent, config: Config) -> list[str]:
    fallbacks = {name: [settings.fallback] for name, settings in config.providers.items() if settings.fallback}
    return list(dict.fromkeys([agent.provider, *reachable(agent.provider, fallbacks)]))


def _beyond_provider(step: PromptStep, config: Config) -> Problems:
    for name in _providers(config.agent(step.agent), config) if step.tools or step.attach else ():
        if kind := provider_class(config, name):
            subject = f'provider "{name}", of type {config.providers[name].type},'
            if step.tools and not kind.takes_tools:
                yield ("tools",), f"{subject} cannot be given `tools`. Use one of type openai, anthropic or local."
            if step.attach and not kind.takes_files:
                yield ("attach",), f"{subject} cannot be sent files. Use one of type openai or anthropic."


def _tools(step: PromptStep, project: Catalog) -> Problems:
    names: set[str] = set()
    for index, source in enumerate(step.tools):
        where = ("tools", index)
        if isinstance(source, str):
            if problem := tool_problem(project.root, source):
                yield where, f"tool {source}: {problem}"
        elif problem := _misfit(source):
            yield where, problem
        else:
            noun, known = ("MCP server", project.config.mcp) if source.mcp else ("store", project.config.stores)
            yield from ((where, said) for _, said in unknown_name(project, noun, source.mcp or source.store, known))
        if isinstance(source, str) or source.store:
            if (name := tool_name(source)) in names:
                yield where, f'two tools are named "{name}", and the model could not tell them apart.'
            names.add(name)


def _misfit(source: ToolSource) -> str | None:
    if bool(source.mcp) == bool(source.store):
        return "a tool is module:function, {mcp: NAME} or {store: NAME}."
    is_mixed = source.limit if source.mcp else source.only
    return "`only` goes with `mcp`, and `limit` with `store`." if is_mixed else None


def _single_braces(step: PromptStep) -> Problems:
    """Other tools' templates, and Python's f-strings, are written so."""
    for found in _IN_SINGLE_BRACES.finditer(step.prompt):
        if step.for_each is not None or not found[1].startswith("item"):
            advice = f"For its value, write {{{{ {found[1]} }}}}. To keep it, put it in {{% raw %}}…{{% endraw %}}."
            yield ("prompt",), f"the model would get {found[0]} as it is written. {advice}"
