"""A JSON Schema, fitted to what llama.cpp's grammar can hold a model to."""

import re
from collections.abc import Mapping

from wf_resources.values import Json

_CLASSES = {r"\d": "0-9", r"\w": "A-Za-z0-9_", r"\s": " "}
_CLASS_OR_ESCAPE = re.compile(r"\[(?:\\.|[^]\\])*]|\\.")
_PLAIN_PATTERN = re.compile(r"\^(?:\\[-.+*?()[\]{}|^$]|\((?:\?:|(?!\?))|[^\\(^$]|(?<=\[)\^)*\$")


def for_grammar(schema: Json) -> Json:
    """Leaves out the patterns that llama.cpp would ignore, since it says so on the terminal with every call."""
    if isinstance(schema, list):
        return [for_grammar(part) for part in schema]
    if not isinstance(schema, Mapping):
        return schema
    plain = {key: part if key in ("const", "enum") else for_grammar(part) for key, part in schema.items()}
    if isinstance(plain.get("pattern"), str):
        pattern = _CLASS_OR_ESCAPE.sub(_spell_out, plain.pop("pattern"))
        if _PLAIN_PATTERN.fullmatch(pattern):
            plain["pattern"] = pattern
    return plain


def _spell_out(found: re.Match[str]) -> str:
    """The grammar has no shorthand for digits, word characters or spaces."""
    if found[0] in _CLASSES:
        return f"[{_CLASSES[found[0]]}]"
    return re.sub(r"\\.", lambda escape: _CLASSES.get(escape[0], escape[0]), found[0])
