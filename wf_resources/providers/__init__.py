"""Whatever answers a prompt: a chat model or a coding agent's command."""

from typing import Any

from wf_resources.plugins import Table
from wf_resources.providers.base import Provider

PROVIDERS: Table[type[Provider[Any]]] = Table(
    "wf.providers",
    {
        "openai": "wf_resources.providers.openai:OpenAIProvider",
        "local": "wf_resources.providers.local:LocalProvider",
        "claude": "wf_resources.providers.claude:ClaudeProvider",
        "codex": "wf_resources.providers.codex:CodexProvider",
        "command": "wf_resources.providers.command:CommandProvider",
    },
)
"""`wf check` imports these modules for their settings, so each leaves its runtime unimported until it is used."""
