"""Reaches a user's SQL database by its URL, to read or to write."""

from __future__ import annotations

import contextlib
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from wf_resources.errors import AttemptError, ItemError, StepError, WfError
from wf_resources.secrets import Secrets
from wf_resources.secrets.urls import hide_url_passwords, with_password_escaped
from wf_resources.sources.base import holds_template, missing_driver

if TYPE_CHECKING:
    from collections.abc import Callable

    import sqlalchemy as sa

RECEIPTS = "wf_receipts_v1"
"""The table that `write` keeps for itself. Another layout takes another name, since older versions may share it."""
_CONNECT_TIMEOUT_S = 10
_SCHEME = re.compile(r"([a-z][a-z0-9]*)(\+\w+)?://", re.IGNORECASE)
_UNKNOWN_URL = "`sql` must be a URL such as sqlite:///data.db, postgresql://user@host/name or mysql://user@host/name."
_TLS_OPTIONS = ("sslmode", "sslca", "sslcert", "sslkey")
_TLS_MODES = ("DISABLED", "PREFERRED", "REQUIRED", "VERIFY_CA", "VERIFY_IDENTITY")
_AS_IN_POSTGRESQL = {"DISABLE": "DISABLED", "PREFER": "PREFERRED", "REQUIRE": "REQUIRED", "VERIFY_FULL": _TLS_MODES[-1]}


class Product(NamedTuple):
    dialect: str
    title: str
    module: str
    package: str = ""
    extra: str = ""

    def problems(self) -> list[str]:
        return missing_driver(self.title, self.module, self.package, self.extra)


SQLITE = Product("sqlite", "SQLite", "sqlite3")
POSTGRESQL = Product("postgresql", "PostgreSQL", "psycopg2", "psycopg2-binary", "postgres")
MYSQL = Product("mysql", "MySQL", "pymysql", "pymysql", "mysql")
_PRODUCTS = {"sqlite": SQLITE, "postgresql": POSTGRESQL, "postgres": POSTGRESQL, "mysql": MYSQL, "mariadb": MYSQL}


def product_of(url: str) -> Product | None:
    return _PRODUCTS.get(found[1].lower()) if (found := _SCHEME.match(url)) else None


def url_problems(url: str, project: Path) -> list[str]:
    """Of a URL that may still hold templates and variables. Those that are set for the project tell its driver."""
    product = product_of(url)
    if not product and "${" in url:
        with contextlib.suppress(WfError):
            product = product_of(Secrets(project).expand(url))
    if product:
        return product.problems()
    return [_UNKNOWN_URL] if _SCHEME.match(url) or not (holds_template(url) or "${" in url) else []


def usable_product(url: str) -> Product:
    if (product := product_of(url)) is None:
        raise ItemError(_UNKNOWN_URL)
    if missing := product.problems():
        raise StepError(missing[0])
    return product


def sqlite_name(url: str) -> str:
    return url.partition(":///")[2].partition("?")[0]


def connect(product: Product, make_engine: Callable[[], sa.Engine]) -> sa.Connection:
    import sqlalchemy as sa

    try:
        return make_engine().connect()
    except (sa.exc.SQLAlchemyError, ValueError, TypeError, OSError) as error:
        raise AttemptError(
            f"{product.title} cannot be reached: {cause(error)}. Check the URL, and that the server is up."
        ) from None


def server_engine(product: Product, written: str, mysql_setting: str) -> sa.Engine:
    import sqlalchemy as sa

    url = sa.make_url(with_password_escaped(written)).set(drivername=f"{product.dialect}+{product.module}")
    arguments: dict[str, Any] = {} if "connect_timeout" in url.query else {"connect_timeout": _CONNECT_TIMEOUT_S}
    if product is MYSQL:
        arguments |= {"init_command": mysql_setting, "local_infile": False}
        # MySQL's client, its JDBC driver and PyMySQL each spell these in their own way.
        names = {re.sub("[-_]", "", name.lower()): name for name in url.query}
        tls = {key: str(url.query[name]) for key, name in names.items() if key in _TLS_OPTIONS}
        if "sslmode" in tls or any(not names[key].startswith("ssl_") for key in tls):
            url = url.difference_update_query([names[key] for key in tls])
            arguments |= _tls_arguments(tls)
    return sa.create_engine(url, connect_args=arguments, poolclass=sa.NullPool)


def _tls_arguments(tls: dict[str, str]) -> dict[str, Any]:
    import ssl

    mode = tls.get("sslmode", "VERIFY_CA" if "sslca" in tls else "REQUIRED").upper().replace("-", "_")
    mode = _AS_IN_POSTGRESQL.get(mode, mode)
    if mode not in _TLS_MODES:
        raise ItemError(f"`ssl-mode` in the URL must be one of: {', '.join(_TLS_MODES)}.")
    if mode in ("DISABLED", "PREFERRED"):
        return {"ssl_disabled": mode == "DISABLED"}
    context = ssl.create_default_context(cafile=tls.get("sslca"))
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # The certificates that MySQL makes for itself would fail.
    context.check_hostname = mode == "VERIFY_IDENTITY"
    if mode == "REQUIRED":
        context.verify_mode = ssl.CERT_NONE
    if "sslcert" in tls:
        context.load_cert_chain(tls["sslcert"], tls.get("sslkey"))
    return {"ssl": context}


def cause(error: Exception) -> str:
    original = getattr(error, "orig", None) or error
    # PyMySQL's errors are a number and a text.
    text = str(original.args[-1] if original.args else original)
    return hide_url_passwords(text.strip().partition("\n")[0].rstrip("."))
