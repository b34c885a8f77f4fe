"""A model that runs in this process, on the CPU."""

from wf_resources.providers.local.provider import LocalProvider

__all__ = ["LocalProvider"]
