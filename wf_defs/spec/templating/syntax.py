"""Parses templates and expressions, and refuses what could never be rendered."""

import contextlib
import inspect
from collections.abc import Iterator

import jinja2
from jinja2 import nodes
from jinja2.parser import Parser

from wf_defs.spec.templating.data import suggestion
from wf_defs.spec.templating.filters import FILTERS
from wf_defs.spec.templating.operations import METHOD_NAMES
from wf_defs.spec.templating.sandbox import INTERNAL_FILTERS, SANDBOX
from wf_resources.errors import TemplateError

_REFUSED_TAGS: dict[type[nodes.Node], str] = {
    nodes.Include: "include",
    nodes.Import: "import",
    nodes.FromImport: "from",
    nodes.Extends: "extends",
    nodes.Block: "block",
    nodes.ScopedEvalContextModifier: "autoescape",
}
_NAMED_BY_ARGUMENT = {
    "map": ("filter", 0),
    "select": ("test", 0),
    "reject": ("test", 0),
    "selectattr": ("test", 1),
    "rejectattr": ("test", 1),
}
_KNOWN = {
    "filter": SANDBOX.filters.keys() - INTERNAL_FILTERS.keys(),
    "test": SANDBOX.tests.keys() - {"_holds"},
    "method": set(METHOD_NAMES),
}


class TemplateSyntax(TemplateError):
    """`line` counts from 1, within the template."""

    def __init__(self, message: str, line: int = 1) -> None:
        super().__init__(message)
        self.message = message
        self.line = line


def is_template(text: str) -> bool:
    return "{" in text and ("{{" in text or "{%" in text or ("{#" in text and "#}" in text))


def parse_template(text: str) -> nodes.Template:
    if not is_template(text):
        return nodes.Template([nodes.Output([nodes.TemplateData(text, lineno=1)], lineno=1)], lineno=1)
    with syntax_errors():
        tree = SANDBOX.parse(text)
        _check(tree)
        _check_loop_controls(tree)
    return tree


def parse_expression(text: str) -> nodes.Expr:
    """With or without its braces."""
    text = text.strip()
    if text.startswith("{{"):
        if expression := sole_expression(parse_template(text)):
            return expression
        raise TemplateSyntax("An expression has one pair of {{ }} around all of it, or none.")
    with syntax_errors():
        parser = Parser(SANDBOX, text, state="variable")
        expression = parser.parse_expression()
        if not parser.stream.eos:
            rest = parser.stream.current
            advice = " To compare, write `==`." if rest.value == "=" else ""
            raise TemplateSyntax(f'The expression cannot go on with "{rest.value}".{advice}', rest.lineno)
        _check(nodes.Output([expression]))
    return expression


def sole_expression(tree: nodes.Template) -> nodes.Expr | None:
    """The expression of a template that holds nothing else, but for the line ends that a YAML block leaves."""
    match tree.body:
        case [nodes.Output(nodes=[first, *rest])] if not isinstance(first, nodes.TemplateData):
            if all(isinstance(node, nodes.TemplateData) and not node.data.strip("\n") for node in rest):
                return first
    return None


@contextlib.contextmanager
def syntax_errors() -> Iterator[None]:
    try:
        yield
    except jinja2.TemplateSyntaxError as error:
        message = str(error.message).rstrip(".")
        raise TemplateSyntax(f"{message[:1].upper()}{message[1:]}.", error.lineno) from None
    except (RecursionError, MemoryError):
        raise TemplateSyntax("It is nested too deeply.") from None
    except (SyntaxError, ValueError) as error:
        raise TemplateSyntax(f"It cannot be compiled: {error.args[0]}.") from None


def _check(tree: nodes.Node) -> None:
    for node in tree.find_all(nodes.Node):
        match node:
            case nodes.Filter():
                _check_name("filter", node.name, node.lineno)
                _check_arguments(node)
                kind, position = _NAMED_BY_ARGUMENT.get(node.name, ("", len(node.args)))
                if position < len(node.args) and isinstance(named := node.args[position], nodes.Const):
                    _check_name(kind, str(named.value), node.lineno)
            case nodes.Test():
                _check_name("test", node.name, node.lineno)
            case nodes.Call(node=nodes.Getattr() as method) if not _is_pythons(method):
                _check_name("method", method.attr, node.lineno)
            case nodes.Getattr() if _is_pythons(node):
                raise TemplateSyntax(f'Templates cannot reach Python\'s "{node.attr}".', node.lineno)
            case _ if type(node) in _REFUSED_TAGS:
                raise TemplateSyntax(f"Templates have no {{% {_REFUSED_TAGS[type(node)]} %}}.", node.lineno)


def _check_arguments(node: nodes.Filter) -> None:
    if node.name not in FILTERS or node.dyn_args or node.dyn_kwargs:
        return
    function = FILTERS[node.name]
    parameters = list(inspect.signature(function).parameters.values())[1 + hasattr(function, "jinja_pass_arg") :]
    try:
        inspect.Signature(parameters).bind(*node.args, **{str(keyword.key): None for keyword in node.kwargs})
    except TypeError as error:
        usage = f"{node.name}({', '.join(each.name for each in parameters)})"
        raise TemplateSyntax(f"The arguments do not fit {usage}: {error}.", node.lineno) from None


def _check_loop_controls(node: nodes.Node, in_loop: bool = False) -> None:
    if isinstance(node, nodes.Break | nodes.Continue) and not in_loop:
        raise TemplateSyntax(f"{{% {type(node).__name__.lower()} %}} belongs inside a {{% for %}}.", node.lineno)
    in_loop = in_loop and not isinstance(node, nodes.Macro | nodes.CallBlock)
    for child in node.iter_child_nodes():
        is_repeated = isinstance(node, nodes.For) and any(child is each for each in node.body)
        _check_loop_controls(child, in_loop or is_repeated)


def _is_pythons(node: nodes.Getattr) -> bool:
    """`_id` and `__typename` may be fields of a row."""
    if isinstance(node.node, nodes.Const):
        return node.attr.startswith("_")
    return node.attr.startswith("__") and node.attr.endswith("__")


def _check_name(kind: str, name: str, line: int) -> None:
    if name == "random":
        raise TemplateSyntax('There is no filter "random": a template gives the same result every time.', line)
    if name not in _KNOWN[kind]:
        raise TemplateSyntax(f'There is no {kind} "{name}".{suggestion(name, sorted(_KNOWN[kind]))}', line)
