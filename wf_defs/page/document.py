"""The page's HTML, with its style and script inside, and a policy that lets nothing else run or load."""

import base64
import hashlib
from functools import cache
from html import escape
from importlib.resources import files

_SCRIPTS = ("dom", "figures", "served", "embedded", "talk", "keys", "review", "rows", "charts", "run", "lists", "main")
END = "</body></html>\n"


def beginning(title: str, *, served: bool) -> str:
    """All but a report's data, and `END`."""
    style, script = _asset("style.css"), _script()
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{policy(served=served)}">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f'<title>{escape(title)}</title><link rel="icon" href="data:,"><style>{style}</style>\n'
        f"<script>{script}</script></head>\n<body>{_asset('body.html')}"
    )


def policy(*, served: bool) -> str:
    return (
        f"default-src 'none'; style-src {_hash(_asset('style.css'))}; script-src {_hash(_script())}; img-src data:; "
        "base-uri 'none'; form-action 'none'" + "; connect-src 'self'" * served
    )


def _script() -> str:
    return '"use strict";\n' + "\n".join(_asset(f"{name}.js") for name in _SCRIPTS)


@cache
def _asset(name: str) -> str:
    return files(__package__).joinpath("assets", name).read_text(encoding="utf-8")


def _hash(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
