"""Operators, functions and methods: the ones that templates may use, each within the limits."""

import math
import operator
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from jinja2.runtime import LoopContext
from jinja2.sandbox import SandboxedFormatter
from jinja2.utils import Cycler

from wf_defs.spec.templating.cells import is_number
from wf_defs.spec.templating.data import as_json, as_text, checked_data, choices, joined, kind_of
from wf_defs.spec.templating.fields import FIELDS
from wf_defs.spec.templating.limits import ELEMENT_WEIGHT, MAX_COUNT, check_counts, check_digits, check_size
from wf_resources.errors import TemplateError

_PERCENT_FIELD = re.compile(r"%(?:\([^)]*\))?([-#0 +\d.*]*)[a-zA-Z%]")
_DIGITS_IN_A_BIT = math.log10(2)

_PADDING_METHODS = ("center", "ljust", "rjust", "zfill")
_TEXT_METHODS = (
    *_PADDING_METHODS,
    *("capitalize", "casefold", "lower", "swapcase", "title", "upper", "format", "join", "replace"),
    *("count", "endswith", "find", "index", "rfind", "rindex", "startswith"),
    *("isalnum", "isalpha", "isascii", "isdecimal", "isdigit", "islower", "isnumeric", "isspace", "istitle", "isupper"),
    *("lstrip", "removeprefix", "removesuffix", "rstrip", "strip"),
    *("partition", "rpartition", "rsplit", "split", "splitlines"),
)
_METHODS: dict[type, tuple[str, ...]] = {
    str: _TEXT_METHODS,
    Mapping: ("get", "items", "keys", "values"),
    list: ("count", "index"),
    LoopContext: ("changed", "cycle"),
    Cycler: ("next", "reset"),
}


METHOD_NAMES = sorted({name for names in _METHODS.values() for name in names})


def call_method(owner: Any, name: str, /, *args: Any, **options: Any) -> Any:
    """No method that changes its owner is listed."""
    allowed = next((names for kind, names in _METHODS.items() if isinstance(owner, kind)), ())
    if name not in allowed:
        raise TemplateError(f'{kind_of(owner)} has no method "{name}".{choices(name, allowed, "Its methods are")}')
    if name == "format":
        return _Formatter(FIELDS).vformat(owner, args, options)
    if name == "join":
        return joined(map(as_text, *args), owner)
    if name == "replace":
        return replace(owner, *args, **options)
    if name in _PADDING_METHODS:
        check_counts(*args)
    result = getattr(owner, name)(*args, **options)
    if name == "items":
        return [list(pair) for pair in result]
    return list(result) if name in ("keys", "values", "partition", "rpartition") else result


def replace(text: str, old: Any, new: Any, count: int | None = None) -> str:
    old, new = as_text(old), as_text(new)
    times = text.count(old) if count is None or count < 0 else min(count, text.count(old))
    check_size(len(text) + times * (len(new) - len(old)))
    return text.replace(old, new, times)


def numbers(*bounds: int) -> list[int]:
    """`range`."""
    span = range(*bounds)
    check_counts(len(span[: MAX_COUNT + 1]))
    return list(span)


def percent_format(text: str, values: Any) -> str:
    for flags in _PERCENT_FIELD.findall(text):
        if "*" in flags:
            raise TemplateError("a width in a format must be a number, not `*`.")
        _check_widths(flags)
    if isinstance(values, Mapping) and "%(" in text:
        return text % {name: _printable(value) for name, value in values.items()}
    return text % tuple(map(_printable, values if isinstance(values, tuple) else [values]))


def _printable(value: Any) -> Any:
    return value if type(value) in (int, float) else as_text(value)


def _check_widths(specification: str) -> None:
    check_counts(*(int(width[:20]) for width in re.findall(r"[1-9]\d*", specification)))


class _Formatter(SandboxedFormatter):
    def convert_field(self, value: Any, conversion: str | None) -> Any:
        return as_text(value) if conversion else value

    def format_field(self, value: Any, format_spec: str) -> str:
        _check_widths(format_spec)
        return format(_printable(value), format_spec)


def _refuse_numbers_as_text(sign: str, left: Any, right: Any) -> None:
    if (isinstance(left, str) or isinstance(right, str)) and is_number(left) and is_number(right):
        raise TemplateError(
            f"{as_json(left)} {sign} {as_json(right)} would treat a number as text. "
            "Convert with `| float`, or join with `~`."
        )


def _add(left: Any, right: Any) -> Any:
    if isinstance(left, str) and isinstance(right, str):
        _refuse_numbers_as_text("+", left, right)
        return joined((left, right))
    if isinstance(left, list) and isinstance(right, list):
        check_size(ELEMENT_WEIGHT * (len(left) + len(right)))
    elif isinstance(left, str) or isinstance(right, str):
        raise TypeError(f"{kind_of(left)} and {kind_of(right)} cannot be added. Join with `~`, or convert with `| int`")
    return left + right


def _multiply(left: Any, right: Any) -> Any:
    _refuse_numbers_as_text("*", left, right)
    if isinstance(left, int) and isinstance(right, int):
        check_digits((left.bit_length() + right.bit_length()) * _DIGITS_IN_A_BIT)
    for repeated, times in ((left, right), (right, left)):
        if isinstance(repeated, Sequence) and isinstance(times, int):
            check_size(len(repeated) * times * (1 if isinstance(repeated, str) else ELEMENT_WEIGHT))
    return left * right


def _power(base: Any, exponent: Any) -> Any:
    if isinstance(base, int) and isinstance(exponent, int) and abs(base) > 1 and exponent > 0:
        check_digits(min(exponent, MAX_COUNT) * math.log10(abs(base)))
    return checked_data(base**exponent)


def _modulo(left: Any, right: Any) -> Any:
    return percent_format(left, right) if isinstance(left, str) else left % right


OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "+": _add,
    "*": _multiply,
    "**": _power,
    "%": _modulo,
    "-": operator.sub,
    "/": operator.truediv,
    "//": operator.floordiv,
}
