"""Jinja's environment, narrowed to JSON data: fields are read, listed methods are called, and nothing else."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from jinja2 import Undefined, pass_context
from jinja2.runtime import Context, LoopContext, Macro
from jinja2.sandbox import SandboxedEnvironment
from jinja2.utils import Cycler, Joiner, Namespace

from wf_defs.spec.templating import cells, operations
from wf_defs.spec.templating.data import (
    Missing,
    as_text,
    choices,
    holds_placeholder,
    in_other_case,
    is_placeholder,
    joined,
    kind_of,
    require,
)
from wf_defs.spec.templating.filters import FILTERS
from wf_defs.spec.templating.limits import Meter
from wf_defs.spec.templating.placeholder import TEXT, Placeholder
from wf_defs.spec.templating.streaming import PIECE, ROW_BY_ROW, filtered
from wf_resources.errors import TemplateError
from wf_resources.values import LongList, held

GLOBALS: dict[str, Any] = {"range": range, "dict": dict, "namespace": Namespace, "cycler": Cycler, "joiner": Joiner}

_LEFT_OUT = {"random", "attr", "pprint", "urlize"}
_TAKE_MISSING = {"default", "d", "defined", "undefined"}
_TAKE_GAPS = {"map", "select", "reject"}
_TAKE_NO_TIME = {"length", "count", "first", "last", "default", "d"}
_TAKE_TEXT = {
    *("capitalize", "e", "escape", "forceescape", "lower", "safe"),
    *("striptags", "title", "trim", "truncate", "upper", "wordcount"),
}
_ATTRIBUTES: dict[type, set[str]] = {
    LoopContext: {
        *("index", "index0", "revindex", "revindex0", "first", "last"),
        *("length", "depth", "depth0", "previtem", "nextitem"),
    },
    Cycler: {"current"},
}
_GROUP_FIELDS = {"grouper": 0, "list": 1}
_STEPS_OF_A_CALL = 20
_WIDEST_ROW = 500
"""A larger mapping is a lookup table, and searching it at every miss would be slow."""


class Rendering(Context, Meter):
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


class _Environment(SandboxedEnvironment):
    intercepted_binops = frozenset(operations.OPERATORS)
    intercepted_unops = frozenset("+-")
    concat = staticmethod(joined)

    def __init__(self) -> None:
        super().__init__(
            undefined=Missing,
            finalize=_output,
            keep_trailing_newline=True,
            optimized=False,
            extensions=["jinja2.ext.loopcontrols"],
        )
        jinjas = {name: _with_rendering(name, each) for name, each in self.filters.items() if name not in _LEFT_OUT}
        self.filters = {name: _filter(name, each) for name, each in {**jinjas, **FILTERS}.items()} | INTERNAL_FILTERS
        tests: dict[str, Any] = self.tests
        tests = {name: _with_rendering("", each) for name, each in tests.items()} | cells.TESTS
        self.tests = {name: _test(name, each) for name, each in tests.items()} | {"_holds": cells.truth}

    def getitem(self, obj: Any, argument: Any) -> Any:
        if type(obj) is dict or isinstance(obj, Mapping):
            try:
                return obj[argument]
            except KeyError:
                if type(argument) is int and str(argument) in obj:
                    return obj[str(argument)]
                if type(obj) is dict and len(obj) <= _WIDEST_ROW and (spelling := in_other_case(argument, obj)):
                    return obj[spelling]
        elif isinstance(obj, Undefined):
            return obj
        elif is_placeholder(obj):
            return Placeholder()
        elif isinstance(obj, list | tuple | str | LongList):
            if isinstance(argument, int) and -len(obj) <= argument < len(obj):
                return obj[argument]
            # A group is a plain pair, so that it is the same after it was stored as JSON.
            if argument in _GROUP_FIELDS and len(obj) == 2 and isinstance(obj[1], list):
                return obj[_GROUP_FIELDS[argument]]
        elif isinstance(obj, Namespace):
            if not argument.startswith("_") and hasattr(obj, argument):
                return getattr(obj, argument)
        elif argument in _ATTRIBUTES.get(type(obj), ()):
            return getattr(obj, argument)
        require(argument)
        is_unknown = is_placeholder(argument) or (isinstance(obj, dict) and TEXT in obj)
        return Placeholder() if is_unknown else Missing(obj=obj, name=argument)

    getattr = getitem  # type: ignore[assignment]

    def call_binop(self, context: Any, operator: str, left: Any, right: Any) -> Any:
        require(left, right)
        if is_placeholder(left) or is_placeholder(right):
            return Placeholder()
        return operations.OPERATORS[operator](context, held(left), held(right))

    def call_unop(self, context: Context, operator: str, arg: Any) -> Any:
        return arg if is_placeholder(arg) else super().call_unop(context, operator, arg)

    def call(self, rendering: Any, function: Any, /, *args: Any, **options: Any) -> Any:
        options.pop("_loop_vars", None)
        require(function, *args, *options.values())
        rendering.work(_STEPS_OF_A_CALL)
        if function is range:
            return Placeholder() if holds_placeholder(args) else operations.numbers(rendering, *args)
        if function is dict:
            return Placeholder() if any(map(is_placeholder, args)) else _built(rendering, dict(*args, **options))
        if isinstance(function, LoopContext):
            return function(_looped(rendering, *args))
        if isinstance(function, Macro | Joiner) or function in (Namespace, Cycler, Joiner):
            return function(*args, **options)
        raise TemplateError(f"{kind_of(function)} cannot be called.")


def _with_rendering(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    """Gives one of Jinja's filters or tests the signature of wf's own."""
    wanted = getattr(getattr(function, "jinja_pass_arg", None), "name", None)

    def adapted(rendering: Rendering, value: Any, /, *args: Any, **options: Any) -> Any:
        if name in _TAKE_TEXT:
            value = as_text(value)
        if wanted is None:
            return function(value, *args, **options)
        first = {"context": rendering, "eval_context": rendering.eval_ctx, "environment": rendering.environment}
        return function(first[wanted], value, *args, **options)

    return adapted


def _filter(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    # Jinja does not run a filter that takes the context while it compiles, where no limit would hold.
    @pass_context
    def guarded(rendering: Rendering, value: Any, /, *args: Any, **options: Any) -> Any:
        if name in _TAKE_GAPS and isinstance(value, Missing) and value.among:
            value = value.among
        if name not in _TAKE_MISSING:
            require(value, *args, *options.values())
        if is_placeholder(value):
            return Placeholder()
        if name not in _TAKE_NO_TIME:
            if isinstance(value, LongList) and (result := streamed(rendering, value, args, options)) is not None:
                return result
            rendering.read(value := held(value))
            args = tuple(map(held, args))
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
            result = guarded(Rendering(rendering.environment, rendering.parent, None, {}), piece, *args, **options)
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
        if name == "in" and args and isinstance(args[0], list | str):
            rendering.work(len(args[0]) // 200)
        try:
            return function(rendering, value, *args, **options)
        except TypeError as error:
            if holds_placeholder([value, args]):
                return True
            kinds = " and ".join(map(kind_of, (value, *args)))
            advice = " Cells of a CSV file are text: convert with `| int` or `| float`." if "text" in kinds else ""
            raise TemplateError(f"`{name}` cannot take {kinds}.{advice}") from error

    return guarded


@pass_context
def _output(rendering: Rendering, value: Any) -> str:
    text = value if type(value) is str else as_text(value)
    rendering.write(len(text))
    return text


@pass_context
def _looped(rendering: Rendering, values: Any, names: int = 1) -> Any:
    require(values)
    if is_placeholder(values):
        return [Placeholder() if names == 1 else [Placeholder()] * names]
    if not isinstance(values, list | tuple | Mapping | str | LongList):
        raise TemplateError(f"`for` needs a list, and got {kind_of(values)}.")
    rendering.work(len(values))
    return values


@pass_context
def _built(rendering: Rendering, value: Any) -> Any:
    require(*(value.values() if isinstance(value, dict) else value))
    value = (
        {key: held(part) for key, part in value.items()} if isinstance(value, dict) else type(value)(map(held, value))
    )
    rendering.weigh(value)
    return value


@pass_context
def _concatenated(rendering: Rendering, first: Any, *others: Any) -> str:
    text = joined(map(as_text, (first, *others)))
    rendering.read(text)
    return text


@pass_context
def _sliced(rendering: Rendering, value: Any, *bounds: Any) -> Any:
    require(value, *bounds)
    if is_placeholder(value) or holds_placeholder(bounds):
        return Placeholder()
    if not isinstance(value, list | tuple | str | LongList):
        raise TemplateError(f"{kind_of(value)} cannot be sliced.")
    part = value[slice(*bounds)]
    rendering.read(part)
    return part


@pass_context
def _method(rendering: Rendering, owner: Any, name: str, /, *args: Any, **options: Any) -> Any:
    require(owner, *args, *options.values())
    if is_placeholder(owner):
        return Placeholder()
    return operations.call_method(rendering, rendering.environment, held(owner), name, *args, **options)


def _condition(value: Any) -> Any:
    cells.truth(value)
    return value


INTERNAL_FILTERS: dict[str, Callable[..., Any]] = {
    function.__name__: function for function in (_looped, _built, _concatenated, _sliced, _method, _condition)
}
"""What `rewriting` turns syntax into. A template cannot name them."""

SANDBOX = _Environment()
