"""The cells of a CSV file are text. Those that spell a number or a truth are never taken for mere letters."""

import operator
from collections.abc import Callable, Sequence
from decimal import Decimal
from typing import Any

from jinja2 import filters as builtin

from wf_defs.spec.templating.data import as_text, is_placeholder, require
from wf_resources.errors import TemplateError
from wf_resources.numerals import Ambiguous, as_json_number, decimal_marks, number_in, readings
from wf_resources.values import shortened

NO_DEFAULT: Any = object()
_FALSE = {"false", "no", "n", "off", "0", "0.0", "0.00", "falsch", "nein", "faux", "non", "falso", "onwaar"}
_NO_VALUE = {"", "-", "–", "—", "?", "n/a", "na", "#n/a", "nan", "null", "none", "tbd"}
_SETTLE_IT = "Say which with `| float(decimal='.')` or `| float(decimal=',')`."


def truth(value: Any) -> bool:
    """Of a condition."""
    if type(value) is str and len(value) < 20 and value.strip().lower() in _FALSE:
        raise TemplateError(
            f'the condition is the text "{value}", and any text would count as true. '
            "Compare it: `| lower == 'true'`, or `!= ''` to ask whether there is any."
        )
    return bool(value)


def is_number(value: Any) -> bool:
    return bool(readings(value)) if isinstance(value, str) else isinstance(value, int | float)


def float_(value: Any, default: Any = NO_DEFAULT, decimal: str | None = None) -> Any:
    number = _number(value, decimal)
    return _default("float", value, default) if number is None else float(number)


def int_(value: Any, default: Any = NO_DEFAULT, base: int = 10, decimal: str | None = None) -> Any:
    number = _number(value, decimal) if base == 10 else builtin.do_int(value, NO_DEFAULT, base)
    return _default("int", value, default) if number in (None, NO_DEFAULT) else int(number or 0)


def _number(value: Any, decimal: str | None) -> Decimal | float | None:
    if decimal not in (None, ".", ","):
        raise TemplateError("`decimal` is '.' or ','.")
    if not isinstance(value, str):
        return value if isinstance(value, int | float) else None
    try:
        return readings(value).get(decimal) if decimal else number_in(value)
    except Ambiguous as error:
        raise TemplateError(f"{error}. {_SETTLE_IT}") from None


def _default(name: str, value: Any, default: Any) -> Any:
    if default is NO_DEFAULT:
        raise TemplateError(
            f"{shortened(value, 60, quoted=True)} is not a number. To take 0 in its place, write `| {name}(0)`."
        )
    return default


def as_numbers(values: Sequence[Any]) -> list[Any] | None:
    """For ordering: the numbers that these are, with None for a blank. None unless some are texts and all numbers."""
    texts = []
    for value in values:
        if isinstance(value, str) and not _is_blank(value):
            if not readings(value.removesuffix("%")):
                return None
            texts.append(value)
    if len({text.endswith("%") for text in texts}) != 1:
        return None
    marks = decimal_marks(text.removesuffix("%") for text in texts)

    def number(text: str) -> int | float | None:
        found = number_in(text.removesuffix("%"), marks)
        return None if found is None else as_json_number(found)

    try:
        return [number(value) if isinstance(value, str) else value for value in values]
    except Ambiguous as error:
        raise TemplateError(f"{error}. {_SETTLE_IT}") from None


def _is_blank(text: str) -> bool:
    return len(text) < 20 and text.strip().lower() in _NO_VALUE


def sort_keys(values: Sequence[Any], case_sensitive: bool) -> list[tuple[bool, Any]]:
    """Null comes last, and so does a blank among numbers."""
    require(*values)
    keys = as_numbers(values) or (values if case_sensitive else list(map(builtin.ignore_case, values)))
    return [(key is None, key) for key in keys]


def _ordering(compare: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    def test(left: Any, right: Any) -> Any:
        if (isinstance(left, str) or isinstance(right, str)) and (numbers := as_numbers((left, right))):
            for value, number in zip((left, right), numbers, strict=True):
                if number is None:
                    _default("float", value, NO_DEFAULT)
            return compare(*numbers)
        return compare(left, right)

    return test


def equal(left: Any, right: Any) -> bool:
    """A text equals the number or the truth that it spells."""
    if isinstance(left, str) == isinstance(right, str):
        return bool(left == right)
    text, other = (left, right) if isinstance(left, str) else (right, left)
    if isinstance(other, bool):
        return bool(text.strip().lower() == as_text(other))
    if not isinstance(other, int | float) or is_placeholder(text):
        return False
    number = _number(text, None)
    return isinstance(number, Decimal) and as_json_number(number) == other


def _within(value: Any, seq: Any) -> bool:
    if value in seq:
        return True
    # A list's elements are of one kind, so its first tells whether a second look can find anything.
    is_other_kind = isinstance(seq, list | tuple) and seq and isinstance(seq[0], str) != isinstance(value, str)
    if not is_other_kind or value is None:
        return False
    if not isinstance(value, str):
        return as_text(value) in seq
    return isinstance(number := _number(value, None), Decimal) and as_json_number(number) in seq


TESTS: dict[str, Callable[..., Any]] = {
    name: test
    for names, test in {
        ("<", "lt", "lessthan"): _ordering(operator.lt),
        ("<=", "le"): _ordering(operator.le),
        (">", "gt", "greaterthan"): _ordering(operator.gt),
        (">=", "ge"): _ordering(operator.ge),
        ("==", "eq", "equalto"): equal,
        ("!=", "ne"): lambda left, right: not equal(left, right),
        ("in",): _within,
    }.items()
    for name in names
}
