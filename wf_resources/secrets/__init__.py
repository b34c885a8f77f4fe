"""The environment of a run: where `${VAR}` is resolved, and where secrets are masked."""

import base64
import json
import os
import re
import threading
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from urllib.parse import quote, quote_plus, unquote

from wf_resources.errors import StepError, UsageError
from wf_resources.secrets.urls import MASK, url_passwords, with_password_escaped
from wf_resources.values import Json

SHORTEST_SECRET = 8
"""Anything shorter is a placeholder (`api_key: ollama`), and masking it would spoil ordinary text."""
_SMALLEST_SECRET_NUMBER = 10 ** (SHORTEST_SECRET - 1)
_SHORTEST_CUT = 12
_KEY_LINE = re.compile(r"^\s*([\w+/=-]{32,})\s*$", re.MULTILINE)

_SECRET_NAME = re.compile(
    r"(TOKEN|SECRET|PASSW(OR)?D|PASSPHRASE|(\b|_|API|ACCESS|PRIVATE|SECRET)KEY|_(PASS|PWD|PAT))(\b|[_\d])",
    re.IGNORECASE,
)
_NAME_OF_A_PLACE = re.compile(r"_(FILE|PATH|DIR)$", re.IGNORECASE)
_KEY = re.compile(r"(?![/~.])(?=.*\d)\S{16,}|[\w-]{24,}")
_PLAIN_WORD = re.compile(r"[A-Z]?[a-z]{1,15}|[A-Z]{1,15}")

DATABASE_VARIABLE = "WF_DAGSTER_DATABASE"
"""wf sets it, to hand `storage.database` to Dagster."""

VARIABLE = re.compile(r"\$\{(?P<name>[A-Za-z_]\w*)(?::-(?P<default>[^}]*))?\}")


def read_dotenv(project: Path) -> dict[str, str]:
    path = project / ".env"
    if not path.is_file():
        return {}
    import io

    from dotenv import dotenv_values

    try:
        data = path.read_bytes()
        text = data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise UsageError(f".env cannot be read: {error}. Save it as UTF-8 text.") from error
    values = dotenv_values(stream=io.StringIO(text, newline=None))
    return {name: value for name, value in values.items() if value is not None}


def has_secret_name(variable: str) -> bool:
    return bool(_SECRET_NAME.search(variable)) and not _NAME_OF_A_PLACE.search(variable)


def is_plain_word(secret: str) -> bool:
    """Such as `postgres` or `Password`, which data may hold by chance."""
    return len(secret) < 16 and bool(_PLAIN_WORD.fullmatch(secret))


def _forms(secret: str) -> Iterator[str]:
    data = secret.encode(errors="replace")
    yield from (secret, quote(data), quote(data, safe=""), quote_plus(data))
    yield from (json.dumps(secret)[1:-1], json.dumps(secret, ensure_ascii=False)[1:-1])
    # Tools indent, prefix and join the lines of a private key.
    yield from _KEY_LINE.findall(secret)
    yield base64.b64encode(data).decode().rstrip("=")
    # Inside a longer text, such as the `user:password` of a header, base64 can start at any of three bytes.
    for start in range(3):
        groups = data[start : len(data) - (len(data) - start) % 3]
        if len(encoded := base64.b64encode(groups).decode()) >= SHORTEST_SECRET:
            yield encoded


def _is_database_login(value: str) -> bool:
    """A URL with a password. That of a proxy or a package index is not meant: tools cannot do without it."""
    return not value.startswith(("http", "socks")) and any(url_passwords(value))


def _without_cut_ends(text: str, secret: str) -> str:
    """A message that was shortened may hold a secret's start before its "…", and a secret's end after it."""
    if secret[:_SHORTEST_CUT] in text or secret[-_SHORTEST_CUT:] in text:
        for size in range(len(secret) - 1, _SHORTEST_CUT - 1, -1):
            for cut in ("…", " … "):
                text = text.replace(secret[:size] + cut, MASK + cut).replace(cut + secret[-size:], cut + MASK)
    return text


class Secrets:
    """Knows the secret values of one project. `names` are the variables that hold one."""

    def __init__(self, project: Path, names: Iterable[str] = ()) -> None:
        self.project = project
        self._dotenv = read_dotenv(project)
        self.environment: Mapping[str, str] = {**self._dotenv, **os.environ}
        self._names = {*names, DATABASE_VARIABLE, *filter(has_secret_name, self._dotenv)}
        self._forms: tuple[str, ...] = ()
        self._lock = threading.Lock()
        self._added: set[str] = set()
        self._owners: dict[str, str] = {}
        """For each secret, the variable that it came from."""
        self._values: dict[str, str] = {}
        """For each form, its secret."""
        for name in sorted(self._names):
            for value in (self.environment.get(name, ""), self._dotenv.get(name, "")):
                self.add(value, name)
                self.add_url(value, name)

    def add(self, secret: str, name: str = "") -> None:
        """Masks this value from now on, also in the encodings that URLs, JSON and headers give it."""
        secret = secret.strip()
        if len(secret) >= SHORTEST_SECRET and secret not in self._added:
            self._add_forms(_forms(secret), secret, name)
            self._added.add(secret)

    def add_credential(self, value: str) -> None:
        """Masks a header's value, and the token of `Bearer TOKEN` by itself."""
        self.add(value)
        self.add(value.strip().rpartition(" ")[2])

    def add_keys(self, variables: Mapping[str, str]) -> None:
        """Masks those that are keys by both name and looks. It is for variables that a command could print."""
        for name, value in variables.items():
            if has_secret_name(name) and _KEY.fullmatch(value):
                self.add(value, name)

    def _add_forms(self, forms: Iterable[str], secret: str, name: str) -> None:
        with self._lock:
            self._values = dict.fromkeys(forms, secret) | self._values
            self._owners = {secret: name or self._variable_with(secret)} | self._owners
            # Longest first, so that a secret which contains another leaves no remnant.
            self._forms = tuple(sorted(self._values, key=len, reverse=True))

    def _variable_with(self, secret: str) -> str:
        for name, value in sorted(self.environment.items()):
            if secret == value.strip() or any(secret in (each, unquote(each)) for each in url_passwords(value)):
                return name
        return "a password or key in a YAML file"

    @property
    def longest(self) -> int:
        """No form of a secret is longer, in characters or in bytes."""
        return len(self._forms[0]) if self._forms else 0

    def add_url(self, url: str, name: str = "") -> None:
        for password in {*url_passwords(url), *url_passwords(with_password_escaped(url))}:
            if not is_plain_word(password):
                self.add(password, name)
                self.add(unquote(password), name)
            elif len(password) >= SHORTEST_SECRET and f":{password}@" not in self._values:
                self._add_forms([f":{password}@", f"password={password}", f"passwd={password}"], password, name)

    def value(self, name: str) -> str:
        if name not in self.environment:
            raise StepError(f"The environment variable {name} is not set. Export it, or add it to .env.")
        return self.environment[name]

    def expand(self, text: str) -> str:
        """Resolves `${VAR}` and `${VAR:-default}`."""

        def resolve(found: re.Match[str]) -> str:
            if found["default"] is None:
                return self.value(found["name"])
            return self.environment.get(found["name"]) or found["default"]

        expanded = VARIABLE.sub(resolve, text)
        self.add_url(expanded)
        return expanded

    def mask_text(self, text: str) -> str:
        for form in self._forms:
            if form in text:
                text = text.replace(form, self._mask_for(form))
            if "…" in text:
                text = _without_cut_ends(text, form)
        return text

    def _mask_for(self, form: str) -> str:
        """A form that shows a password in its URL keeps what stands around that."""
        secret = self._values[form]
        before, found, after = form.rpartition(secret)
        return before + MASK + after if found and is_plain_word(secret) else MASK

    def mask(self, value: Json) -> Json:
        """The value without its secrets. One that holds none is returned as it is, not copied."""
        return self._masked(value) if self._forms and self._holds_secret(value) else value

    def names_in(self, value: Json) -> list[str]:
        """The variables for whose sake `mask` changes the value."""
        return sorted({self._owners[self._values[form]] for form in self._forms_in(value)})

    def plain_words_in(self, value: Json) -> list[str]:
        """The variables whose secret is a plain word that the value holds, so that masking would spoil it."""
        return sorted(
            {self._owners[form] for form in self._forms_in(value) if form in self._added and is_plain_word(form)}
        )

    def withheld(self, given: Iterable[str] = ()) -> dict[bytes, str]:
        """The forms of the secrets that are in none of these texts, with their variables. Plain words prove nothing."""
        known = "\0".join(given)
        return {
            form.encode(errors="replace"): self._owners[secret]
            for form, secret in self._values.items()
            if secret not in known and not is_plain_word(form)
        }

    def _forms_in(self, value: Json) -> Iterator[str]:
        for text in self._texts(value):
            for form in self._forms:
                if form in text:
                    yield form
                    text = text.replace(form, MASK)

    def _masked(self, value: Json) -> Json:
        if isinstance(value, dict):
            return {self._masked(key): self._masked(part) for key, part in value.items()}
        if isinstance(value, list | tuple):
            return [self._masked(part) for part in value]
        if isinstance(value, str):
            return self.mask_text(value)
        return MASK if self._holds_secret(value) else value

    def _holds_secret(self, value: Json) -> bool:
        return any(self._forms_in(value))

    def _texts(self, value: Json) -> Iterator[str]:
        """Those that are long enough to hold a secret."""
        pending = [value]
        while pending:
            part = pending.pop()
            if isinstance(part, str):
                if len(part) >= SHORTEST_SECRET:
                    yield part
            elif isinstance(part, dict):
                pending.extend(part)
                pending.extend(part.values())
            elif isinstance(part, list | tuple):
                pending.extend(part)
            elif type(part) is int and abs(part) >= _SMALLEST_SECRET_NUMBER:
                # A secret that is all digits becomes a number when a command's output is read as JSON.
                pending.append(str(part))

    def public_environment(self) -> dict[str, str]:
        """The process's environment, less all secrets and all that `.env` names."""
        # A password such as "postgres" can be a part of PATH by chance.
        return {name: value for name, value in os.environ.items() if name == "PATH" or self._is_public(name, value)}

    def _is_public(self, name: str, value: str) -> bool:
        is_named = name in self._names or name in self._dotenv
        return not (is_named or self._holds_secret(value) or _is_database_login(value))
