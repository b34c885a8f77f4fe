"""Any server that speaks OpenAI's chat completions."""

from wf_resources.providers.openai.provider import OpenAIProvider

__all__ = ["OpenAIProvider"]
