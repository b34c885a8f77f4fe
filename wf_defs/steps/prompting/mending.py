"""Mends the slips in a model's JSON that can mean only one thing. What is cut stays cut."""

import json
import math
import re
from contextlib import suppress

from wf_resources.values import Json, decode, map_text, well_formed

_STRING_OR_LAST_COMMA = re.compile(r'"(?:[^"\\]++|\\.)*+"?|([\[{,]\s*+,)|,(?=\s*+[\]}])', re.DOTALL)
_MAY_NEED_MENDING = re.compile(r',\s*+[\]}]|\\[^"\\/]')
_PYTHONS = re.compile(r""""(?:[^"\\]++|\\.)*+"?|'((?:[^'\\]++|\\.)*+)('?)|\b(True|False|None)\b""", re.DOTALL)
_ESCAPE = re.compile(r"\\(?:u[0-9a-fA-F]{4}|[a-zA-Z]++|.)", re.DOTALL)
_VALID = re.compile(r'\\(?:["\\/bfnrt]|u[0-9a-fA-F]{4})')
# LaTeX's commands that begin like an escape of JSON's. Nobody means a form feed and "rac".
_SURELY_LATEX = {
    *("frac", "forall", "flat", "beta", "begin", "bar", "binom", "boxed", "bmod", "bigcup", "bigcap", "boldsymbol"),
    *("bullet", "bot", "bf", "times", "theta", "tfrac", "tilde", "textbf", "textit", "triangle", "rightarrow"),
    *("rangle", "rfloor", "rceil", "nabla", "notin"),
}
_PERHAPS_LATEX = {"text", "tan", "tanh", "tau", "to", "top", "rho", "right", "nu", "neq", "neg", "not"}
_MAY_OVERFLOW = re.compile(r"\d[eE]\+?\d{3}")


def parse_leniently(text: str) -> Json:
    """Raises ValueError."""
    text = mended(requoted(text))
    if not _MAY_OVERFLOW.search(text):
        with suppress(ValueError, TypeError):
            return decode(text)
    # This slower way also takes what models write by mistake: line breaks in a string, and half an emoji.
    try:
        value = json.loads(text, strict=False, parse_float=_finite, parse_constant=_finite)
        return decode(json.dumps(map_text(value, well_formed)))
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def _finite(digits: str) -> float:
    if not math.isfinite(number := float(digits)):
        raise ValueError(f"{digits[:20]} is not a finite number")
    return number


def mended(text: str) -> str:
    """Without a comma before a closing bracket, and with the backslashes of LaTeX and the like doubled."""
    return _STRING_OR_LAST_COMMA.sub(_mend, text) if _MAY_NEED_MENDING.search(text) else text


def requoted(text: str) -> str:
    """A list or an object that is written as Python prints it, in JSON's quotes and words."""
    return _PYTHONS.sub(_requote, text) if text.lstrip().startswith(("{", "[")) else text


def _requote(found: re.Match[str]) -> str:
    if found[3]:
        return {"True": "true", "False": "false", "None": "null"}[found[3]]
    if not found[2]:
        return found[0]
    return '"' + re.sub(r'\\.|"', lambda part: {'"': '\\"', "\\'": "'"}.get(part[0], part[0]), found[1]) + '"'


def _mend(found: re.Match[str]) -> str:
    piece = found[0]
    if not piece.startswith('"'):
        return found[1] or ""
    escapes = _ESCAPE.findall(piece)
    is_invalid = not all(map(_VALID.match, escapes))
    has_command = any(escape[1:] in _SURELY_LATEX for escape in escapes) or "\\text{" in piece.replace("\\\\", "")
    if not (is_invalid or has_command):
        return piece
    commands = _SURELY_LATEX | _PERHAPS_LATEX
    # In C:\dir\new, nobody can tell whether a line break is meant.
    if is_invalid and any(re.match(r"\\[bfnrt][a-z]", escape) and escape[1:] not in commands for escape in escapes):
        return piece

    def spell(escape: re.Match[str]) -> str:
        if escape[0] == "\\'":
            return "'"
        return escape[0] if _VALID.match(escape[0]) and escape[0][1:] not in commands else f"\\{escape[0]}"

    return _ESCAPE.sub(spell, piece)
