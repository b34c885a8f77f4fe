"""The few variables that a confined command, or any agent, inherits from wf's own environment."""

from wf_resources.secrets import Secrets, has_secret_name
from wf_resources.workspace.sandbox.proxy import BYPASS_VARIABLES, PROXY_VARIABLES

CERTIFICATES = (
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"),
    *("GIT_SSL_CAINFO", "PIP_CERT"),
)
_HARMLESS = {
    *("PATH", "HOME", "USER", "LOGNAME", "SHELL", "TERM", "TMPDIR", "TZ", "LANG", "LANGUAGE", "CI", "NO_COLOR"),
    *("VIRTUAL_ENV", "CONDA_PREFIX", "PYENV_ROOT", "PYENV_VERSION", "JAVA_HOME", "GOROOT", "LD_LIBRARY_PATH"),
    *("PYTHONUNBUFFERED", "PYTHONDONTWRITEBYTECODE", "PYTHONUTF8"),
    *CERTIFICATES,
    *PROXY_VARIABLES,
    *BYPASS_VARIABLES,
}


def inherited(secrets: Secrets, prefixes: tuple[str, ...] = ()) -> dict[str, str]:
    """`prefixes` are those of a program's own settings."""
    return {
        name: value
        for name, value in secrets.public_environment().items()
        if name in _HARMLESS or (name.startswith(("LC_", "XDG_", *prefixes)) and not has_secret_name(name))
    }
