"""What wf.yaml can say about an OpenAI-compatible server."""

import re

from pydantic import Field

from wf_resources.providers.base import ProviderSettings
from wf_resources.settings import Duration

_CREDENTIAL = re.compile(
    r"auth(?!or\b)|key(?!word)|token(?!s)|secret|password|cookie|credential|signature|^(sig|code)$", re.IGNORECASE
)
_QUERY_PAIR = re.compile(r"[?&]([^=&]+)=([^&#]*)")


class OpenAISettings(ProviderSettings):
    base_url: str = "${OPENAI_BASE_URL:-https://api.openai.com/v1}"
    api_key: str | None = None
    headers: dict[str, str | int] = Field(default_factory=dict)
    timeout: Duration = 600.0
    """For a call whose step sets none."""
    max_wait: Duration | None = None
    """How long to wait while no call at all succeeds."""

    @property
    def key(self) -> str:
        """OpenAI's variable is the default only for OpenAI's address, so that no other server gets it unasked."""
        return self.api_key or ("" if "base_url" in self.model_fields_set else "${OPENAI_API_KEY}")

    @property
    def patience(self) -> float:
        return self.max_wait or (20.0 if self.fallback else 120.0)

    def secret_texts(self) -> list[str]:
        named = [("api_key", self.key), *self.headers.items(), *_QUERY_PAIR.findall(self.base_url)]
        return [str(value) for name, value in named if value and _CREDENTIAL.search(name)]


def public_url(url: str) -> str:
    """The URL less its user, password and any credential in its query."""
    url = re.sub(r"(?<=://)[^/]*@", "", url)
    kept = [f"{name}={value}" for name, value in _QUERY_PAIR.findall(url) if not _CREDENTIAL.search(name)]
    return url.partition("?")[0].rstrip("/") + (f"?{'&'.join(kept)}" if kept else "")
