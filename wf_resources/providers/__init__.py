"""Whatever answers a prompt: a chat model or a coding agent's command."""

from typing import Any

from wf_resources.plugins import Registry
from wf_resources.providers.base import Provider

PROVIDERS: Registry[type[Provider[Any]]] = Registry(
    "wf.providers",
    {
        "openai": "wf_resources.providers.hosted.provider:OpenAIProvider",
        "anthropic": "wf_resources.providers.hosted.provider:AnthropicProvider",
        "local": "wf_resources.providers.local.provider:LocalProvider",
        "claude": "wf_resources.agents.claude:ClaudeProvider",
        "codex": "wf_resources.agents.codex:CodexProvider",
        "command": "wf_resources.agents.command:CommandProvider",
    },
)
"""`wf check` imports these modules for their settings, so each leaves its runtime unimported until it is used."""
