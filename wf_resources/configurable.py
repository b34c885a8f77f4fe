"""Providers and the guard as Dagster resources. Their fields are the settings of wf.yaml, and None is its default."""

from typing import Any

import dagster as dg

from wf_resources.values import Json


class ProviderResource(dg.ConfigurableResource[Any]):
    """A provider of any type. Each run makes its own connections from it, and closes them."""

    type: str
    model: str | None = None
    concurrency: int | None = None
    rpm: float | None = None
    tpm: float | None = None
    price: dict[str, float] | None = None
    fallback: str | None = None

    def written(self) -> dict[str, Json]:
        """As an entry of `providers` in wf.yaml."""
        given = {name: getattr(self, name) for name in type(self).model_fields}
        return {name: _with_variables(value) for name, value in given.items() if value is not None}


class _HostedResource(ProviderResource):
    base_url: str | None = None
    # Dagster's config has no type for a value that is either text or a mapping, or either text or a number.
    api_key: Any = None
    headers: Any = None
    timeout: Any = None
    max_wait: Any = None


class OpenAIResource(_HostedResource):
    """OpenAI, or a server that speaks its format."""

    type: str = "openai"
    api: str | None = None


class AnthropicResource(_HostedResource):
    """Anthropic, or a server that speaks its format."""

    type: str = "anthropic"


class LocalModelResource(ProviderResource):
    """A model that runs in this process."""

    type: str = "local"
    context: int | None = None
    max_tokens: int | None = None
    temperature: float | None = None
    threads: int | None = None


class AgentResource(ProviderResource):
    """A coding agent's command, of type claude, codex or command."""

    type: str = "command"
    command: Any = None
    reads: list[str] | None = None
    args: Any = None
    api_key: Any = None
    base_url: str | None = None


class GuardResource(dg.ConfigurableResource[Any]):
    """Checks an agent's workspace and grants before each attempt, and confines it."""

    workspaces: dict[str, dict[str, str]] | None = None


RESOURCES: dict[str, type[ProviderResource]] = {
    "openai": OpenAIResource,
    "anthropic": AnthropicResource,
    "local": LocalModelResource,
    **dict.fromkeys(("claude", "codex", "command"), AgentResource),
}
"""By a provider's type."""


def _with_variables(value: Json) -> Json:
    """Dagster resolves an `EnvVar` only in a field of text, and leaves {"env": NAME} in any other."""
    if isinstance(value, dict):
        return f"${{{value['env']}}}" if list(value) == ["env"] else {k: _with_variables(v) for k, v in value.items()}
    return list(map(_with_variables, value)) if isinstance(value, list) else value
