"""Files that hold keys and passwords. A folder's read leaves them out, unless it names them."""

import re

_NAME = re.compile(
    r"\.(ssh|aws|azure|gnupg|kube|npmrc|netrc|envrc|pypirc|pgpass|git-credentials|s3cfg|boto|htpasswd|vault-token)"
    r"|_netrc|\.dockercfg|\.my\.cnf|id_(rsa|dsa|ecdsa|ed25519)(_sk)?|.*\.(env|ppk|p12|pfx|jks|tfstate)",
    re.IGNORECASE,
)
_KEY_FILE = re.compile(r".*\.(pem|key)", re.IGNORECASE)
# The key itself must follow: a manual or a program may well mention its first line.
_PRIVATE_KEY = re.compile(
    r"PRIVATE KEY(?: BLOCK)?-----(?:\\[rn]|\s|[\w-]{1,20}: [^\n]{1,80}\n){1,200}+[A-Za-z0-9+/]{16}"
)


def is_credential(name: str) -> bool:
    return bool(_NAME.fullmatch(name))


def is_key_pattern(pattern: str) -> bool:
    return is_credential(pattern) or bool(_KEY_FILE.fullmatch(pattern))


def holds_private_key(text: str) -> bool:
    return bool(_PRIVATE_KEY.search(text))
