"""The template language: Jinja, sandboxed, deterministic and strict about missing names."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import jinja2
from jinja2 import nodes

from wf_defs.spec.templating.data import checked_data, joined
from wf_defs.spec.templating.rewriting import Rewriter, as_condition
from wf_defs.spec.templating.sandbox import GLOBALS, SANDBOX, Rendering
from wf_defs.spec.templating.syntax import (
    TemplateSyntax,
    is_template,
    parse_expression,
    parse_template,
    sole_expression,
    syntax_errors,
)
from wf_resources.errors import TemplateError
from wf_resources.values import Json, LongList, held

__all__ = [
    "GLOBALS",
    "TemplateSyntax",
    "evaluate",
    "holds",
    "is_template",
    "parse_expression",
    "parse_template",
    "render",
    "render_lazily",
    "render_text",
]

_Compiled = Callable[[Rendering], Json]

_RESULT = "wf_result"
_CACHED = 4096
_CHARACTERS_SHOWN = 80


def render(value: Json, scope: Mapping[str, Json]) -> Json:
    """Renders every string in the value. One that is a single `{{ expression }}` keeps its type."""
    if isinstance(value, str):
        return held(_run(_compile_value, value, scope)) if is_template(value) else value
    if isinstance(value, list):
        return [render(part, scope) for part in value]
    if isinstance(value, dict):
        return {
            render_text(key, scope) if isinstance(key, str) else key: render(part, scope) for key, part in value.items()
        }
    return value


def render_lazily(value: Json, scope: Mapping[str, Json]) -> Json:
    """Like `render`, but a single `{{ expression }}` may give a LongList."""
    return _run(_compile_value, value, scope) if isinstance(value, str) and is_template(value) else render(value, scope)


def render_text(template: str, scope: Mapping[str, Json]) -> str:
    text: str = _run(_compile_text, template, scope) if is_template(template) else template
    return text


def evaluate(expression: Json, scope: Mapping[str, Json]) -> Json:
    """With or without its braces. Anything but a string is its own value. It may give a LongList."""
    return _run(_compile_expression, expression, scope) if isinstance(expression, str) else expression


def holds(condition: Json, scope: Mapping[str, Json]) -> bool:
    """For `if`, `where`, `until` and `expect`. A text such as "FALSE" is an error."""
    return bool(_run(_compile_condition, condition, scope) if isinstance(condition, str) else condition)


def _run(compile_: Callable[[str], _Compiled], source: str, scope: Any) -> Json:
    compiled = compile_(source)
    try:
        return compiled(Rendering(SANDBOX, scope, None, {}))
    except RecursionError:
        reason = "it calls itself without end, or its data is nested past the limit."
    except (TemplateError, jinja2.TemplateError) as error:
        reason = str(error)
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError, AssertionError) as error:
        reason = f"{error}."
    shown = " ".join(source.split())
    if len(shown) > _CHARACTERS_SHOWN:
        shown = shown[:_CHARACTERS_SHOWN] + "…"
    raise TemplateError(f"In `{shown}`: {reason}")


@functools.lru_cache(_CACHED)
def _compile_value(source: str) -> _Compiled:
    expression = sole_expression(parse_template(source))
    return _evaluator(expression) if expression else _compile_text(source)


@functools.lru_cache(_CACHED)
def _compile_text(source: str) -> _Compiled:
    pieces = _compile(parse_template(source))
    return lambda rendering: joined(pieces(rendering))


@functools.lru_cache(_CACHED)
def _compile_expression(source: str) -> _Compiled:
    return _evaluator(parse_expression(source))


@functools.lru_cache(_CACHED)
def _compile_condition(source: str) -> _Compiled:
    return _evaluator(as_condition(parse_expression(source)))


def _evaluator(expression: nodes.Expr) -> _Compiled:
    assign = _compile(nodes.Template([nodes.Assign(nodes.Name(_RESULT, "store"), expression)]))

    def value(rendering: Rendering) -> Json:
        next(assign(rendering), None)
        result = rendering.vars[_RESULT]
        return result if isinstance(result, LongList) else checked_data(result)

    return value


def _compile(tree: nodes.Template) -> Callable[[Rendering], Any]:
    """Jinja's own `render` would copy the scope, and so load all that is lazy in it."""
    with syntax_errors():
        Rewriter().visit(tree).set_lineno(1).set_environment(SANDBOX)
        return SANDBOX.from_string(tree).root_render_func
