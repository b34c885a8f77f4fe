"""How wf reaches any server: through which proxy, and trusting which certificates."""

import ssl
from collections.abc import Mapping
from urllib.parse import urlsplit

from wf_resources.errors import StepError
from wf_resources.secrets import Secrets

THIS_MACHINE = ("localhost", "127.0.0.1", "::1")


def find_proxy(url: str, environment: Mapping[str, str]) -> str | None:
    """Unlike the libraries' own look-up, it heeds `.env`, and it need not be repeated for each request."""

    def variable(name: str) -> str:
        return environment.get(name) or environment.get(name.upper(), "")

    parts = urlsplit(url)
    if parts.hostname in THIS_MACHINE or not (proxy := variable(f"{parts.scheme}_proxy") or variable("all_proxy")):
        return None
    from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

    port = parts.port or (443 if parts.scheme == "https" else 80)
    if proxy_bypass_environment(f"{parts.hostname}:{port}", {"no": variable("no_proxy")}):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def trusted(secrets: Secrets) -> ssl.SSLContext:
    import certifi

    context = ssl.create_default_context()
    # Some installations of Python see none of the system's certificates.
    bundle = secrets.project / (secrets.environment.get("SSL_CERT_FILE") or certifi.where())
    try:
        context.load_verify_locations(bundle)
    except OSError as error:
        raise StepError(f"The certificates in {bundle} cannot be read: {error}. Correct SSL_CERT_FILE.") from None
    return context
