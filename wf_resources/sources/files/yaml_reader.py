"""Reads YAML 1.2 (the core schema) as JSON data, from the events of libyaml's parser."""

import math
import re
from dataclasses import dataclass, field
from typing import Any

import yaml

from wf_resources.values import Json

DEEPEST = 100
MOST_FROM_ALIASES = 100_000
"""Values that aliases may add, beyond ten for each that is written out."""

_CHARACTERS_OF_A_VALUE = 100
_TOO_DEEP = f"Values are nested past the limit of {DEEPEST} levels."
_TAG = "tag:yaml.org,2002:"
_TAGGED_TYPES = {"null": type(None), "bool": bool, "int": int, "float": int | float}
_WORDS: dict[str, Json] = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
_NUMBER = re.compile(
    r"(?P<decimal>[-+]?[0-9]{1,4000})|(?P<based>0o[0-7]{1,3000}|0x[0-9a-fA-F]{1,3000})"
    r"|(?P<float>[-+]?(?:\.[0-9]+(?:[eE][-+]?[0-9]+)?|[0-9]+(?:\.[0-9]*(?:[eE][-+]?[0-9]+)?|[eE][-+]?[0-9]+)))"
    r"|[-+]?\.(?:inf|Inf|INF)|\.(?:nan|NaN|NAN)"
)
_ESCAPED_PAIR = re.compile(r"\\\\|\\u(d[89ab][0-9a-f]{2})\\u(d[c-f][0-9a-f]{2})", re.IGNORECASE)
_QUOTE_A_TEMPLATE = 'Put quotes around a value that holds a template: "{{ x }}".'
_NO_BREAK_SPACE = re.compile(r"(?:^ *-?|:)\xa0")
_TYPE_A_PLAIN_SPACE = "This line has a no-break space, as copied text may. Type a plain one instead."
_CHECK_INDENTATION = "Check the indentation: keys that belong together start in the same column."
_HINTS = (
    (r"^```", "Remove the ``` lines of the Markdown block."),
    (r"^ *\t", "YAML is indented with spaces, and this line has a tab."),
    (r"(?:^|[:,\[-])[^\"']*?\{[{%]", _QUOTE_A_TEMPLATE),
    (r"[\[{][^\"']*\$\{", 'Inside {…} and […], put quotes around "${X}".'),
    (r"\w\[\](?![\"'?])", 'Inside {…} and […], put quotes around "string[]".'),
    (r": [^\"'{\[].*:(?: |$)", 'Put quotes around text that holds ": ", or write it as a block after "|".'),
)


class YamlError(ValueError):
    def __init__(self, line: int, message: str) -> None:
        super().__init__(f"line {line}: {message}")
        self.line = line
        self.message = message


@dataclass(slots=True)
class Place:
    """Where a value stands. Lines count from 1."""

    line: int
    """That of its key, if it has one."""
    scalar: Any = None
    """The parser's event for a scalar, which has its style and both its ends."""
    parts: "dict[str | int, Place]" = field(default_factory=dict)


def read_yaml(text: str) -> Json:
    """Keys are text; infinity and NaN are null. Raises ValueError("line N: …")."""
    return _read(text, with_places=False)[0]


def read_yaml_with_places(text: str) -> tuple[Json, Place]:
    return _read(text, with_places=True)


def _read(text: str, *, with_places: bool) -> tuple[Json, Place]:
    text = text.removeprefix("\ufeff")
    try:
        return _Reader(text, with_places).document()
    except yaml.MarkedYAMLError as error:
        # JSON writes an emoji as two escapes, which libyaml refuses.
        if "Unicode" in str(error.problem) and (joined := _ESCAPED_PAIR.sub(_one_escape, text)) != text:
            return _read(joined, with_places=with_places)
        raise _syntax_error(error, text) from None
    except (yaml.reader.ReaderError, UnicodeEncodeError):
        found = yaml.reader.Reader.NON_PRINTABLE.search(text)
        line = text.count("\n", 0, found.start() if found else 0) + 1
        raise YamlError(line, "YAML cannot hold a control character. Remove it, and save the file as UTF-8.") from None


def _one_escape(pair: re.Match[str]) -> str:
    if not pair[1]:
        return pair[0]
    return f"\\U{ord(bytes.fromhex(pair[1] + pair[2]).decode('utf-16-be')):08x}"


def _syntax_error(error: yaml.MarkedYAMLError, text: str) -> YamlError:
    lines = re.split(r"\r\n?|\n", text.rstrip())
    line = min(error.problem_mark.line + 1 if error.problem_mark else 1, len(lines))
    problem = str(error.problem).replace("did not find expected", "expected")
    if "nesting depth" in problem:
        return YamlError(line, _TOO_DEEP)
    for number, written in enumerate(lines[:line], 1):
        if _NO_BREAK_SPACE.search(written) and number >= line - 1:
            return YamlError(number, _TYPE_A_PLAIN_SPACE)
    if error.context_mark and "simple key" in str(error.context):
        line = error.context_mark.line + 1
    elif error.context_mark and error.context_mark.line + 1 < line:
        problem += f" ({error.context} that starts on line {error.context_mark.line + 1})"
    return YamlError(line, f"This is not valid YAML: {problem}. {_hint(problem, lines[line - 1][:500])}".rstrip())


def _hint(problem: str, written: str) -> str:
    if re.search("escape|hexdec", problem):
        return "Between double quotes a backslash starts an escape. Use single quotes for a path or a pattern."
    fallback = _CHECK_INDENTATION if re.search("mapping values|expected (key|'-')", problem) else ""
    return next((hint for pattern, hint in _HINTS if re.search(pattern, written)), fallback)


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1


def _plain(text: str) -> Json:
    if text in _WORDS:
        return _WORDS[text]
    if not (found := _NUMBER.fullmatch(text)):
        return text
    if found["decimal"] or found["based"]:
        return int(text, 10 if found["decimal"] else 0)
    return float(text) if found["float"] and math.isfinite(float(text)) else None


def _scalar(event: Any, line: int) -> Json:
    if event.tag is None:
        return event.value if event.style else _plain(event.value)
    tag = event.tag.removeprefix(_TAG)
    if tag in ("!", "str", "timestamp", "binary"):
        return event.value
    if tag in _TAGGED_TYPES and isinstance(value := _plain(event.value), _TAGGED_TYPES[tag]):
        return value
    raise _unknown_tag(event, line)


def _unknown_tag(event: Any, line: int) -> YamlError:
    tag = event.tag.replace(_TAG, "!!")
    return YamlError(line, f'The tag {tag} cannot be read here. Put quotes around text that starts with "!".')


class _Reader:
    def __init__(self, text: str, with_places: bool) -> None:
        self._next: Any = getattr(yaml, "CBaseLoader", yaml.BaseLoader)(text).get_event
        self._with_places = with_places
        self._anchors: dict[str, tuple[Json, Place, int, int]] = {}
        """Each with its size and its height."""
        self._written = self._aliased = self._deepest = 0

    def document(self) -> tuple[Json, Place]:
        found: tuple[Json, Place] = None, Place(1)
        while not isinstance(event := self._next(), yaml.StreamEndEvent):
            if isinstance(event, yaml.DocumentStartEvent):
                value, place = self._value(self._next(), 0)
                if value is not None and found[0] is not None:
                    raise YamlError(_line(event), "A second document starts here. Give each a file of its own.")
                if value is not None:
                    found = value, place
        return found

    def _value(self, event: Any, depth: int) -> tuple[Json, Place]:
        place = Place(_line(event))
        if type(event) is yaml.AliasEvent:
            return self._alias(str(event.anchor), place, depth)
        size, deepest = self._written + self._aliased, self._deepest
        self._deepest = self._within_depth(depth, place)
        self._written += 1
        if type(event) is yaml.ScalarEvent:
            self._written += len(event.value) // _CHARACTERS_OF_A_VALUE
            value, place.scalar = _scalar(event, place.line), event
        elif event.tag not in (None, "!", f"{_TAG}map", f"{_TAG}seq"):
            raise _unknown_tag(event, place.line)
        else:
            value = (self._mapping if type(event) is yaml.MappingStartEvent else self._list)(place, depth + 1)
        if event.anchor:
            self._anchors[event.anchor] = value, place, self._written + self._aliased - size, self._deepest - depth
        self._deepest = max(deepest, self._deepest)
        return value, place

    def _within_depth(self, depth: int, place: Place) -> int:
        if depth > DEEPEST:
            raise YamlError(place.line, _TOO_DEEP)
        return depth

    def _alias(self, name: str, place: Place, depth: int) -> tuple[Json, Place]:
        if name not in self._anchors:
            advice = 'Put quotes around text that starts with "*".'
            raise YamlError(place.line, f"The alias *{name} has no complete anchor &{name} above it. {advice}")
        value, original, size, height = self._anchors[name]
        self._deepest = max(self._deepest, self._within_depth(depth + height, place))
        self._aliased += size
        if self._aliased > MOST_FROM_ALIASES + 10 * self._written:
            raise YamlError(place.line, f"Aliases expand past the limit of {MOST_FROM_ALIASES:,} values.")
        place.scalar, place.parts = original.scalar, original.parts
        return value, place

    def _list(self, place: Place, depth: int) -> list[Json]:
        values: list[Json] = []
        while type(event := self._next()) is not yaml.SequenceEndEvent:
            value, where = self._value(event, depth)
            if self._with_places:
                place.parts[len(values)] = where
            values.append(value)
        return values

    def _mapping(self, place: Place, depth: int) -> dict[str, Json]:
        values: dict[str, Json] = {}
        lines: dict[str, int] = {}
        while type(event := self._next()) is not yaml.MappingEndEvent:
            key_place = self._value(event, depth)[1]
            if key_place.scalar is None:
                raise YamlError(key_place.line, f"A key must be text. {_QUOTE_A_TEMPLATE}")
            key = key_place.scalar.value
            if key.startswith("\xa0") and not key_place.scalar.style:
                raise YamlError(key_place.line, _TYPE_A_PLAIN_SPACE)
            if key in lines:
                raise YamlError(key_place.line, f'The key "{key}" is repeated; it is also on line {lines[key]}.')
            value, where = self._value(self._next(), depth)
            lines[key] = where.line = key_place.line
            if key == "<<" and not key_place.scalar.style:
                _merge(values, place, value, where)
            else:
                values[key] = value
                if self._with_places:
                    place.parts[key] = where
        return values


def _merge(values: dict[str, Json], place: Place, merged: Json, where: Place) -> None:
    for index, other in enumerate(merged if isinstance(merged, list) else [merged]):
        if not isinstance(other, dict):
            raise YamlError(where.line, "<< merges a mapping, or a list of mappings.")
        places = (where.parts.get(index, where) if isinstance(merged, list) else where).parts
        for key, value in other.items():
            values.setdefault(key, value)
            if key in places:
                place.parts.setdefault(key, places[key])
