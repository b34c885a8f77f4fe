"""The outside world: providers, workspaces, sources, stores, secrets, the journal and artifacts."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from wf_resources.configurable import (
        AgentResource,
        AnthropicResource,
        GuardResource,
        LocalModelResource,
        OpenAIResource,
    )

__all__ = ["AgentResource", "AnthropicResource", "GuardResource", "LocalModelResource", "OpenAIResource"]


def __getattr__(name: str) -> object:
    """They load Dagster, so they are imported only when they are asked for."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from wf_resources import configurable

    return getattr(configurable, name)
