"""Turns the syntax that Jinja would hand straight to Python into calls of the sandbox."""

import functools

from jinja2 import nodes
from jinja2.visitor import NodeTransformer

_TESTS = {"eq": "==", "ne": "!=", "gt": ">", "gteq": ">=", "lt": "<", "lteq": "<=", "in": "in", "notin": "in"}


def _through(name: str, value: nodes.Node, *args: nodes.Node) -> nodes.Filter:
    return nodes.Filter(value, name, list(args), [], None, None, lineno=value.lineno)


def as_condition(node: nodes.Expr) -> nodes.Expr:
    """Refuses a text such as "FALSE" wherever its truth decides this one's."""
    if isinstance(node, nodes.And | nodes.Or):
        node.left, node.right = as_condition(node.left), as_condition(node.right)
        return node
    return node if isinstance(node, nodes.Test | nodes.Not | nodes.Compare) else _through("_condition", node)


class Rewriter(NodeTransformer):
    def visit(self, node: nodes.Node) -> nodes.Node:
        node = self.generic_visit(node)
        if isinstance(node, nodes.If | nodes.CondExpr | nodes.For) and isinstance(node.test, nodes.Expr):
            node.test = as_condition(node.test)
        match node:
            case nodes.Not():
                node.node = as_condition(node.node)
            case nodes.And():
                node.left = as_condition(node.left)
            case nodes.For():
                names = len(node.target.items) if isinstance(node.target, nodes.Tuple) else 1
                node.iter = _through("_looped", node.iter, nodes.Const(names))
            case nodes.List() | nodes.Dict() | nodes.Tuple(ctx="load"):
                return _through("_built", node)
            case nodes.Concat():
                return _through("_concatenated", *node.nodes)
            case nodes.Getitem(arg=nodes.Slice(start=start, stop=stop, step=step)):
                return _through("_sliced", node.node, *(bound or nodes.Const(None) for bound in (start, stop, step)))
            case nodes.Call(node=nodes.Getattr(node=owner, attr=name)):
                # Only a call reaches a method, which leaves `item.items` to the field of that name.
                args = [nodes.Const(name), *node.args]
                return nodes.Filter(owner, "_method", args, node.kwargs, node.dyn_args, node.dyn_kwargs)
            case nodes.Compare():
                lefts = [node.expr, *(operand.expr for operand in node.ops)]
                return functools.reduce(nodes.And, map(_comparison, lefts, node.ops))
            case nodes.CondExpr(expr2=None):
                node.expr2 = nodes.Const("")
        return node


def _comparison(left: nodes.Expr, right: nodes.Operand) -> nodes.Expr:
    test = nodes.Test(left, _TESTS[right.op], [right.expr], [], None, None)
    return nodes.Not(test) if right.op == "notin" else test
