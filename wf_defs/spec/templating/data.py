"""The values that templates see: what is missing, and how the rest becomes text or JSON."""

import difflib
import itertools
import json
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NoReturn

from jinja2 import StrictUndefined, Undefined

from wf_defs.spec.templating.limits import ELEMENT_WEIGHT, check_size
from wf_defs.spec.templating.placeholder import TEXT
from wf_resources.errors import TemplateError
from wf_resources.values import Json, LongList

_NAMES_SHOWN = 30
_AS_THEY_ARE = frozenset({str, int, bool, type(None)})


class Missing(StrictUndefined):
    """A name or field that is not there. Only `default` and `is defined` accept it."""

    among: list[Any] | None = None
    """The list that it was found in, where it stands for the whole result of `map`."""

    @property
    def _undefined_message(self) -> str:
        owner, name = self._undefined_obj, self._undefined_name
        if self._undefined_hint:
            return self._undefined_hint
        if isinstance(owner, Mapping):
            return f'there is no field "{name}".{choices(str(name), owner, "The fields are")}'
        if isinstance(owner, list | LongList) and isinstance(name, int):
            return f"there is no element {name} in a list of {len(owner)}."
        if isinstance(owner, list | LongList):
            return f"a list has no field \"{name}\". For that of each row, write `| map(attribute='{name}')`."
        if owner is None:
            return f'null has no field "{name}". The output of a step that was skipped or failed is null.'
        if isinstance(owner, str):
            return f'text has no field "{name}". Give its step `fields`, or read it with `| fromjson`.'
        return f'{kind_of(owner)} has no field "{name}".'


def choices(name: str, known: Iterable[Any], introduction: str) -> str:
    """The end of a message about an unknown name: the nearest one, and those that there are."""
    names = [str(each) for each in itertools.islice(known, 1000)]
    if not names:
        return " There are none."
    more = ", …" if len(names) > _NAMES_SHOWN else "."
    return f"{suggestion(name, names)} {introduction}: {', '.join(names[:_NAMES_SHOWN])}{more}"


def suggestion(name: str, known: Iterable[str]) -> str:
    by_lower_case = {each.lower(): each for each in known}
    near = difflib.get_close_matches(name.lower(), by_lower_case, n=1)
    return f' Did you mean "{by_lower_case[near[0]]}"?' if near else ""


def in_other_case(name: Any, known: Iterable[Any]) -> str | None:
    """The one known name that differs from this only in letter case, as a header often does."""
    wanted = name.casefold() if isinstance(name, str) else None
    found = [each for each in known if isinstance(each, str) and each.casefold() == wanted]
    return found[0] if len(found) == 1 else None


def fail(missing: Undefined) -> NoReturn:
    raise TemplateError(missing._undefined_message)


def require(*values: Any) -> None:
    for value in values:
        if isinstance(value, Undefined):
            fail(value)


def kind_of(value: Any) -> str:
    kinds = {
        bool: "a boolean",
        int: "a number",
        float: "a number",
        str: "text",
        Mapping: "a mapping",
        Sequence: "a list",
    }
    found = (name for kind, name in kinds.items() if isinstance(value, kind))
    return "null" if value is None else next(found, f"a {type(value).__name__}")


def is_placeholder(value: Any) -> bool:
    """By its text, since one that went through JSON is a plain string."""
    return isinstance(value, str) and value == TEXT


def holds_placeholder(value: Any) -> bool:
    if isinstance(value, list | tuple | dict):
        return any(map(holds_placeholder, value.values() if isinstance(value, dict) else value))
    return is_placeholder(value)


def checked_data(value: Any) -> Json:
    """The value as JSON data. What is JSON already is not copied."""
    if type(value) is dict:
        for key, part in value.items():
            if type(key) is not str or (type(part) not in _AS_THEY_ARE and not _is_plain(part)):
                break
        else:
            return value
    if isinstance(value, str | int) or value is None:
        return value
    if isinstance(value, float):
        if not math.isfinite(value):
            raise TemplateError(f"it gives {value}, which JSON cannot hold.")
        return value
    require(value)
    if isinstance(value, Mapping):
        return {as_text(key): checked_data(part) for key, part in value.items()}
    if isinstance(value, list | tuple | LongList):
        return [part if type(part) in _AS_THEY_ARE else checked_data(part) for part in value]
    raise TemplateError(f"it gives {kind_of(value)}, which is not data.")


def _is_plain(value: Any) -> bool:
    kind = type(value)
    if kind is dict:
        return all(type(key) is str for key in value) and all(map(_is_plain, value.values()))
    if kind is list:
        return all(map(_is_plain, value))
    return kind in _AS_THEY_ARE or (kind is float and math.isfinite(value))


def as_json(value: Any, indent: int | None = None, sort_keys: bool = False) -> str:
    return json.dumps(checked_data(value), ensure_ascii=False, indent=indent, sort_keys=sort_keys)


def as_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    return str(value) if type(value) is int else as_json(value)


def joined(pieces: Iterable[str], separator: str = "") -> str:
    texts, size = [], 0
    for piece in pieces:  # Counted as they come, since a loop in a loop may give them without end.
        check_size(size := size + len(piece) + len(separator) + ELEMENT_WEIGHT)
        texts.append(piece)
    return separator.join(texts)
