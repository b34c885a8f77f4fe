"""Passwords in connection URLs. One that came from a variable is seldom escaped, so it may hold any character."""

import re
from urllib.parse import quote

from wf_resources.secrets import MASK

# Up to the @ that a host and a path follow. Digits and then a path are a port, not the start of a password.
_PASSWORD = re.compile(r"\A([\w+]+://[^/:]*:)(?!\d+[/?,])(.+?)(?=@[^@/?]*(?:/[^@?]*)?(?:\?\w+=|\Z))", re.DOTALL)
_TOKEN = re.compile(r"\A(https?://)[^/:@]+(?=@)")
_IN_QUERY = re.compile(r"([?&]\w*(?:password|passwd)=)[^&]*", re.IGNORECASE)
_TO_ESCAPE = re.compile(r"%(?![0-9A-Fa-f]{2})|[^%]")


def with_password_escaped(url: str) -> str:
    """A driver would otherwise take a part of the password for the host, and name it in its error."""
    return _PASSWORD.sub(lambda found: found[1] + _TO_ESCAPE.sub(lambda one: quote(one[0], safe=""), found[2]), url)


def with_password_hidden(url: str) -> str:
    for secret in (_PASSWORD, _TOKEN, _IN_QUERY):
        url = secret.sub(rf"\g<1>{MASK}", url)
    return url
