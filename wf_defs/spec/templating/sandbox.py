"""Jinja's environment, narrowed to JSON data: fields are read, listed methods are called, and nothing else."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from operator import attrgetter
from typing import Any

from jinja2 import pass_context
from jinja2.runtime import Context, LoopContext, Macro
from jinja2.utils import Cycler, Joiner, Namespace

from wf_defs.spec.templating import cells, operations
from wf_defs.spec.templating.data import (
    Missing,
    as_text,
    choices,
    holds_placeholder,
    is_placeholder,
    joined,
    kind_of,
    require,
)
from wf_defs.spec.templating.fields import FieldEnvironment
from wf_defs.spec.templating.filters import FILTERS
from wf_defs.spec.templating.limits import check_counts
from wf_defs.spec.templating.placeholder import Placeholder
from wf_defs.spec.templating.streaming import PIECE, ROW_BY_ROW, filtered
from wf_resources.errors import TemplateError
from wf_resources.values import LongList, held

GLOBALS: dict[str, Any] = {"range": range, "dict": dict, "namespace": Namespace, "cycler": Cycler, "joiner": Joiner}

_LEFT_OUT = {"random", "attr", "pprint", "urlize"}
_TAKE_MISSING = {"default", "d", "defined", "undefined"}
_TAKE_GAPS = {"map", "select", "reject"}
_TAKE_A_LONG_LIST = {"length", "count", "first", "last", "default", "d"}
_TAKE_TEXT = {
    *("capitalize", "e", "escape", "forceescape", "lower", "safe"),
    *("striptags", "title", "trim", "truncate", "upper", "wordcount"),
    *("center", "indent", "wordwrap"),
}
_TAKE_A_COUNT = {"batch", "center", "indent", "slice"}


class Rendering(Context):
    """One rendering of one template. It asks the scope only for the names that the template holds."""

    def resolve_or_missing(self, key: str) -> Any:
        if key in self.vars:
            return self.vars[key]
        try:
            return self.parent[key]
        except KeyError:
            return GLOBALS.get(key) or _UnknownName(obj=self.parent, name=key)


class _NoList(Exception):
    """`map` met a row without the field, and the filter after it decides what that means."""


class _UnknownName(Missing):
    @property
    def _undefined_message(self) -> str:
        name = str(self._undefined_name)
        return f'there is no name "{name}" here.{choices(name, self._undefined_obj, "The names are")}'


class _Environment(FieldEnvironment):
    intercepted_binops = frozenset(operations.OPERATORS)
    intercepted_unops = frozenset("+-")
    concat = staticmethod(joined)

    def __init__(self) -> None:
        super().__init__(
            undefined=Missing,
            finalize=pass_context(lambda _, value: as_text(value)),  # With the context, Jinja folds no constants.
            keep_trailing_newline=True,
            optimized=False,
            extensions=["jinja2.ext.loopcontrols"],
        )
        filters = {name: each for name, each in self.filters.items() if name not in _LEFT_OUT} | FILTERS
        self.filters = {name: _filter(name, _in_context(each)) for name, each in filters.items()} | INTERNAL_FILTERS
        tests: dict[str, Any] = self.tests | cells.TESTS
        self.tests = {name: _test(name, _in_context(each)) for name, each in tests.items()} | {"_holds": cells.truth}

    def call_binop(self, context: Any, operator: str, left: Any, right: Any) -> Any:
        require(left, right)
        if is_placeholder(left) or is_placeholder(right):
            return Placeholder()
        return operations.OPERATORS[operator](held(left), held(right))

    def call_unop(self, context: Context, operator: str, arg: Any) -> Any:
        return arg if is_placeholder(arg) else super().call_unop(context, operator, arg)

    def call(self, rendering: Any, function: Any, /, *args: Any, **options: Any) -> Any:
        options.pop("_loop_vars", None)
        require(function, *args, *options.values())
        if function is range:
            return Placeholder() if holds_placeholder(args) else operations.numbers(*args)
        if function is dict:
            return Placeholder() if any(map(is_placeholder, args)) else _built(dict(*args, **options))
        if isinstance(function, LoopContext):
            return function(_looped(*args))
        if isinstance(function, Macro | Joiner) or function in (Namespace, Cycler, Joiner):
            return function(*args, **options)
        raise TemplateError(f"{kind_of(function)} cannot be called.")


def _in_context(function: Callable[..., Any]) -> Callable[..., Any]:
    """A filter or a test that takes the rendering first, whichever part of that it asks for."""
    wanted = getattr(getattr(function, "jinja_pass_arg", None), "name", None)
    if wanted is None:
        return lambda _, /, *args, **options: function(*args, **options)
    part = {"eval_context": attrgetter("eval_ctx"), "environment": attrgetter("environment")}.get(wanted)
    return lambda rendering, /, *args, **options: function(part(rendering) if part else rendering, *args, **options)


def _filter(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    @pass_context
    def guarded(rendering: Rendering, value: Any, /, *args: Any, **options: Any) -> Any:
        if name in _TAKE_GAPS and isinstance(value, Missing) and value.among:
            value = value.among
        if name not in _TAKE_MISSING:
            require(value, *args, *options.values())
        if is_placeholder(value):
            return Placeholder()
        if name not in _TAKE_A_LONG_LIST:
            if isinstance(value, LongList) and (result := streamed(rendering, value, args, options)) is not None:
                return result
            value, args = as_text(value) if name in _TAKE_TEXT else held(value), tuple(map(held, args))
        if name in _TAKE_A_COUNT:
            check_counts(*args, *options.values())
        try:
            result = function(rendering, value, *args, **options)
            if isinstance(result, Iterator):
                return list(result)
        except (TemplateError, TypeError, ValueError, AttributeError) as error:
            if holds_placeholder([value, args, options]):
                return Placeholder()
            if isinstance(error, TemplateError):
                raise
            raise TemplateError(f"`{name}` cannot take {kind_of(value)} with these arguments: {error}.") from error
        # Markup would escape whatever is added to it.
        return str(result) if hasattr(type(result), "__html__") else result

    def streamed(rendering: Rendering, rows: LongList, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
        """None if the filter needs all rows at once."""

        def apply(piece: list[Any]) -> Any:
            result = guarded(rendering, piece, *args, **options)
            if not isinstance(result, list):
                raise _NoList
            return result

        size = next(iter(args), options.get("linecount")) if name == "batch" else 1
        if name in ROW_BY_ROW and isinstance(size, int) and size > 0:
            with contextlib.suppress(_NoList):
                return filtered(rows, apply, max(PIECE // size, 1) * size)
        return None

    return guarded


def _test(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    @pass_context
    def guarded(rendering: Rendering, value: Any, /, *args: Any, **options: Any) -> Any:
        if name not in _TAKE_MISSING:
            require(value, *args)
            value, args = held(value), tuple(map(held, args))
        try:
            return function(rendering, value, *args, **options)
        except TypeError as error:
            if holds_placeholder([value, args]):
                return True
            kinds = " and ".join(map(kind_of, (value, *args)))
            advice = " Cells of a CSV file are text: convert with `| int` or `| float`." if "text" in kinds else ""
            raise TemplateError(f"`{name}` cannot take {kinds}.{advice}") from error

    return guarded


def _looped(values: Any, names: int = 1) -> Any:
    require(values)
    if is_placeholder(values):
        return [Placeholder() if names == 1 else [Placeholder()] * names]
    if not isinstance(values, list | tuple | Mapping | str | LongList):
        raise TemplateError(f"`for` needs a list, and got {kind_of(values)}.")
    return values


def _built(value: Any) -> Any:
    require(*(value.values() if isinstance(value, dict) else value))
    return (
        {key: held(part) for key, part in value.items()} if isinstance(value, dict) else type(value)(map(held, value))
    )


def _concatenated(*values: Any) -> str:
    return joined(map(as_text, values))


def _sliced(value: Any, *bounds: Any) -> Any:
    require(value, *bounds)
    if is_placeholder(value) or holds_placeholder(bounds):
        return Placeholder()
    if not isinstance(value, list | tuple | str | LongList):
        raise TemplateError(f"{kind_of(value)} cannot be sliced.")
    return value[slice(*bounds)]


def _method(owner: Any, name: str, /, *args: Any, **options: Any) -> Any:
    require(owner, *args, *options.values())
    return Placeholder() if is_placeholder(owner) else operations.call_method(held(owner), name, *args, **options)


def _condition(value: Any) -> Any:
    cells.truth(value)
    return value


INTERNAL_FILTERS: dict[str, Callable[..., Any]] = {
    function.__name__: function for function in (_looped, _built, _concatenated, _sliced, _method, _condition)
}
"""What `rewriting` turns syntax into. A template cannot name them."""

SANDBOX = _Environment()
