"""Loads and checks wf.yaml. What has a mistake keeps its name, so that pipelines which use it can still be checked."""

import re
from typing import Any

from wf_defs.spec.config import Agent, Config, Notify, Store, Workspace
from wf_defs.spec.functions import function_problem
from wf_defs.spec.graphs import cycle_through
from wf_defs.spec.loading.document import YamlFile
from wf_defs.spec.loading.shape import load_shape
from wf_defs.spec.loading.storage import storage_problems
from wf_defs.spec.loading.validation import unknown, validate
from wf_defs.spec.steps import PromptStep
from wf_defs.spec.steps.learning import Embedding
from wf_resources.errors import UsageError
from wf_resources.mcp_servers.settings import McpSettings
from wf_resources.providers import PROVIDERS
from wf_resources.providers.base import Provider, ProviderSettings
from wf_resources.secrets import VARIABLE
from wf_resources.secrets.urls import url_passwords
from wf_resources.values import Json, texts_in

BROKEN_PROVIDER = ProviderSettings.model_construct(type="")

_SECTIONS = ("providers", "agents", "workspaces", "stores", "mcp")
_VARIABLE_NAME = re.compile(r"[A-Za-z_]\w*")


def provider_class(config: Config, name: str) -> type[Provider[Any]] | None:
    """Gives None for a provider that is unknown or has a mistake."""
    settings = config.providers.get(name, BROKEN_PROVIDER)
    return None if settings is BROKEN_PROVIDER else PROVIDERS[settings.type]


def provider_of(config: Config, step: PromptStep) -> type[Provider[Any]] | None:
    """The class of the provider that the step asks first."""
    return provider_class(config, config.agent(step.agent).provider)


def load_config(document: YamlFile) -> Config:
    data = {} if document.data is None else document.data
    if not isinstance(data, dict):
        document.report((), "wf.yaml must be a mapping, with keys such as `providers` and `agents`.")
        data = {}
    sections = {name: data[name] for name in _SECTIONS if isinstance(data.get(name), dict)}
    config = validate(Config, {**data, **{name: {} for name in sections}}, document, (), "") or Config()
    written = sections.get("providers") or {"local": {"type": "local"}}
    providers = {name: _provider(name, entry, document) for name, entry in written.items()}
    agents = {
        name: validate(Agent, _with_provider(entry, providers), document, ("agents", name), f'agent "{name}"')
        or Agent(provider="")
        for name, entry in sections.get("agents", {}).items()
    }
    workspaces = {
        name: validate(Workspace, entry, document, ("workspaces", name), f'workspace "{name}"') or Workspace(path="")
        for name, entry in sections.get("workspaces", {}).items()
    }
    stores = {name: _store(name, entry, providers, document) for name, entry in sections.get("stores", {}).items()}
    servers = {
        name: validate(McpSettings, entry, document, ("mcp", name), f'MCP server "{name}"')
        or McpSettings.model_construct()
        for name, entry in sections.get("mcp", {}).items()
    }
    loaded = dict(zip(_SECTIONS, (providers, agents, workspaces, stores, servers), strict=True))
    config = config.model_copy(update={name: entries for name, entries in loaded.items() if entries})
    _check_fallbacks(config, document)
    _check_agents(config, document)
    _check_names(config, document)
    for key, problem in storage_problems(config.storage, document.root):
        document.report(("storage", key), problem)
    named = (found["name"] for text in secret_texts(config, document) for found in VARIABLE.finditer(text))
    return config.model_copy(update={"secrets": list(dict.fromkeys([*config.secrets, *named]))})


def secret_texts(config: Config, document: YamlFile) -> list[str]:
    """Keys and passwords as they are written, with their `${VAR}`."""
    holders: list[ProviderSettings | McpSettings | Notify] = [
        *config.providers.values(),
        *config.mcp.values(),
        *config.notify,
    ]
    keys = [text for settings in holders for text in settings.secret_texts()]
    return keys + [password for text in texts_in(document.data) for password in url_passwords(text)]


def _with_provider(agent: Json, providers: dict[str, ProviderSettings]) -> Json:
    return {"provider": next(iter(providers)), **agent} if isinstance(agent, dict) else agent


def _provider(name: str, entry: Json, document: YamlFile) -> ProviderSettings:
    where, subject = ("providers", name), f'provider "{name}"'
    kind = entry.get("type") if isinstance(entry, dict) else None
    if not isinstance(kind, str):
        document.report(where, f"{subject} needs a `type`. The types are: {', '.join(PROVIDERS.names())}.")
    elif kind not in PROVIDERS:
        document.report((*where, "type"), f"{subject}: {unknown('type', kind, PROVIDERS.names())}")
    else:
        try:
            return validate(PROVIDERS[kind].Settings, entry, document, where, subject) or BROKEN_PROVIDER
        except UsageError as error:
            document.report((*where, "type"), str(error))
    return BROKEN_PROVIDER


def _store(name: str, entry: Json, providers: dict[str, ProviderSettings], document: YamlFile) -> Store:
    where, subject = ("stores", name), f'store "{name}"'
    if isinstance(entry, dict) and isinstance(named := entry.get("embedding"), str):
        entry = {**entry, "embedding": Embedding(provider=named) if named in providers else Embedding(model=named)}
    store = validate(Store, {} if entry is None else entry, document, where, subject) or Store()
    schema = load_shape(store.fields, store.json_schema, document, where, subject)
    fields = schema.get("properties", {}) if schema and schema.get("additionalProperties") is False else None
    if store.singleton and store.key:
        document.report((*where, "key"), f"{subject} is a singleton, which has no `key`. Keep one of the two.")
    elif store.key and fields is not None and store.key not in fields:
        document.report((*where, "key"), f"{subject}, in its `key`: {unknown('field', store.key, fields)}")
    if store.embedding and (provider := store.embedding.provider) and provider not in providers:
        document.report((*where, "embedding"), f"{subject}: {unknown('provider', provider, providers)}")
    return store.model_copy(update={"json_schema": schema})


def _check_fallbacks(config: Config, document: YamlFile) -> None:
    in_cycles: set[str] = set()
    for name, (fallback,) in config.fallbacks.items():
        where, subject = ("providers", name, "fallback"), f'provider "{name}"'
        own, other = provider_class(config, name), provider_class(config, fallback)
        if fallback not in config.providers:
            document.report(where, f"{subject}, in its `fallback`: {unknown('provider', fallback, config.providers)}")
        elif name not in in_cycles and (cycle := cycle_through(name, config.fallbacks)):
            in_cycles.update(cycle)
            document.report(where, f"fallbacks form a cycle: {' -> '.join(cycle)}. Remove one of them.")
        elif own and other and own.is_agent != other.is_agent:
            document.report(where, f"{subject}: a chat model and an agent command cannot stand in for each other.")


def _check_agents(config: Config, document: YamlFile) -> None:
    for name, agent in config.agents.items():
        where, subject = ("agents", name), f'agent "{name}"'
        if agent.provider and agent.provider not in config.providers:
            document.report((*where, "provider"), f"{subject}: {unknown('provider', agent.provider, config.providers)}")
        for index, shared in enumerate(agent.shared):
            if shared not in config.workspaces:
                problem = unknown("workspace", shared, config.workspaces)
                document.report((*where, "shared", index), f"{subject}: {problem}")


def _check_names(config: Config, document: YamlFile) -> None:
    for name in config.workspaces.keys() & {"run", "agent"}:
        document.report(("workspaces", name), f'"{name}" is a built-in workspace. Give this one another name.')
    for index, name in enumerate(config.secrets):
        if not _VARIABLE_NAME.fullmatch(name):
            # The entry is not shown, since it may be the secret itself.
            document.report(("secrets", index), "`secrets` lists the names of variables, such as GITHUB_TOKEN.")
    for server, settings in config.mcp.items():
        if not all(map(_VARIABLE_NAME.fullmatch, settings.env)):
            document.report(("mcp", server, "env"), "`env` lists the names of variables, such as DOCS_TOKEN.")
    for index, hook in enumerate(config.hooks):
        if problem := function_problem(document.root, hook, None):
            document.report(("hooks", index), f"hook {hook}: {problem}")
