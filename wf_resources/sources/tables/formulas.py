"""The `'` that keeps a text in a CSV file from becoming a formula when a spreadsheet opens it."""

import re

FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r]")
_NUMBER = re.compile(r"[-+]?(\d+([.,]\d+)*\.?|\.\d+)([eE][-+]?\d+)?%?", re.ASCII)


def guarded(text: str) -> str:
    return f"'{text}" if _needs_guard(text) else text


def unguarded(text: str) -> str:
    return text[1:] if text.startswith("'") and _needs_guard(text[1:]) else text


def _needs_guard(text: str) -> bool:
    """So does a text that only looks guarded, or reading would take off its own `'`."""
    bare = text.lstrip("'")
    return bool(FORMULA.match(bare)) and not _NUMBER.fullmatch(bare)
