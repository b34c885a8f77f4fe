"""What wf.yaml can say about a hosted model."""

import re
from collections.abc import Mapping
from typing import ClassVar, Literal

from pydantic import Field

from wf_resources.providers.base import ProviderSettings
from wf_resources.secrets.commands import KeyCommand
from wf_resources.settings import Duration

_CREDENTIAL = re.compile(
    r"auth(?!or\b)|key(?!word)|token(?!s)|secret|password|cookie|credential|signature|^(sig|code)$", re.IGNORECASE
)
_VENDORS = re.compile(
    r"https://(([\w-]+\.)?api\.openai\.com|[\w-]+\.openai\.azure\.com"
    r"|api\.anthropic\.com|generativelanguage\.googleapis\.com)(/|$)"
)
_QUERY_PAIR = re.compile(r"[?&]([^=&]+)=([^&#]*)")


class HostedSettings(ProviderSettings):
    key_variable: ClassVar[str]

    base_url: str = Field(description="The address of the server.")
    api_key: str | KeyCommand | None = Field(None, description="The key, usually as ${VARIABLE}.")
    headers: dict[str, str | int | KeyCommand] = Field(default_factory=dict, description="Sent with each request.")
    timeout: Duration = Field(600.0, description="Seconds, or 500ms, 30s, 10m, 2h.")
    """For a call whose step sets none."""
    max_wait: Duration | None = Field(None, description="How long to wait while no call succeeds.")
    """How long to wait while no call at all succeeds."""

    @property
    def wire(self) -> str:
        raise NotImplementedError

    @property
    def key(self) -> str | KeyCommand:
        """A vendor's variable is the default only for its own address, so that no other server gets it unasked."""
        return self.api_key or ("" if "base_url" in self.model_fields_set else f"${{{self.key_variable}}}")

    @property
    def patience(self) -> float:
        return self.max_wait or (20.0 if self.fallback else 120.0)

    def secret_texts(self) -> list[str]:
        return credentials(self.base_url, {"api_key": self.key, **self.headers})


class OpenAISettings(HostedSettings):
    key_variable = "OPENAI_API_KEY"

    base_url: str = Field("${OPENAI_BASE_URL:-https://api.openai.com/v1}", description="The address of the server.")
    api: Literal["chat", "responses"] = Field("chat", description="Chat completions, or OpenAI's Responses.")

    @property
    def wire(self) -> str:
        return self.api


class AnthropicSettings(HostedSettings):
    key_variable = "ANTHROPIC_API_KEY"

    base_url: str = Field("${ANTHROPIC_BASE_URL:-https://api.anthropic.com}", description="The address, without /v1.")

    @property
    def wire(self) -> str:
        return "messages"


def credentials(url: str, headers: Mapping[str, str | int | KeyCommand]) -> list[str]:
    """The values in a URL's query and in headers whose names say that they are secret."""
    named = [*headers.items(), *_QUERY_PAIR.findall(url)]
    return [
        str(value) for name, value in named if value and not isinstance(value, KeyCommand) and _CREDENTIAL.search(name)
    ]


def is_vendors_own(url: str) -> bool:
    """These neither cut a prompt in silence, nor let a shape shut out tools."""
    return bool(_VENDORS.match(url))


def public_url(url: str) -> str:
    """The URL less its user, password and any credential in its query."""
    url = re.sub(r"(?<=://)[^/]*@", "", url)
    kept = [f"{name}={value}" for name, value in _QUERY_PAIR.findall(url) if not _CREDENTIAL.search(name)]
    return url.partition("?")[0].rstrip("/") + (f"?{'&'.join(kept)}" if kept else "")
