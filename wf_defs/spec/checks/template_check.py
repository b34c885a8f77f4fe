"""Follows outlines through a template, and finds the names and fields that will not be there."""

import re
from collections import ChainMap
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

from jinja2 import nodes

from wf_defs.spec.checks.outlines import Absent, ListOf, MappingOf, Outline, Pair, SomeText, element_of, overlaid
from wf_defs.spec.templates import GLOBALS
from wf_defs.spec.templating.data import choices, in_other_case, suggestion
from wf_defs.spec.templating.references import field_name, stored_names
from wf_defs.spec.templating.syntax import sole_expression

_Scope = ChainMap[str, Outline]

_KEEP_ROWS = {"selectattr", "rejectattr", "select", "reject", "sort", "unique", "list", "reverse"}
_PICK_A_ROW = {"first", "last", "min", "max"}
_FIELD_COMES_FIRST = {"selectattr", "rejectattr", "groupby", "explode", "explode_chunks"}
_GUARDS = {"default", "d", "defined", "undefined"}
_A_KEY = SomeText(" The loop goes over a mapping, which gives the names of its fields.")


@dataclass(frozen=True)
class Finding:
    message: str
    line: int
    needle: str
    """Text by which to find the place, on that line or after it."""


def spelled(node: nodes.Node) -> str:
    """Spells the expression roughly as it was written."""
    match node:
        case nodes.Name(name=name):
            return name
        case nodes.Getattr() | nodes.Getitem() if field_name(node) is not None:
            return f"{spelled(node.node)}.{field_name(node)}"
        case nodes.Getitem():
            return f"{spelled(node.node)}[{node.arg.value if isinstance(node.arg, nodes.Const) else '…'}]"
        case nodes.Filter(node=nodes.Node() as value):
            return f"({spelled(value)} | {node.name})"
    return "…"


def guarded_in(tree: nodes.Node) -> Iterator[str]:
    """What the template allows to be missing."""
    for node in tree.find_all((nodes.Filter, nodes.Test, nodes.Compare, nodes.Call)):
        match node:
            case nodes.Filter(node=nodes.Node() as value) | nodes.Test(node=value) if node.name in _GUARDS:
                yield spelled(value)
            case nodes.Compare(expr=nodes.Const(value=name), ops=[nodes.Operand(op="in" | "notin", expr=owner)]):
                yield f"{spelled(owner)}.{name}"
            case nodes.Call(node=nodes.Getattr(attr="get", node=owner), args=[nodes.Const(value=name), *_]):
                yield f"{spelled(owner)}.{name}"


class TemplateCheck:
    """One pass over one template. `outline` is that of its value."""

    def __init__(self, tree: nodes.Node, names: Mapping[str, Outline], guarded: Iterable[str] = ()) -> None:
        self.findings: list[Finding] = []
        self._guarded = {*guarded, *guarded_in(tree)}
        self._tree = tree
        scope: _Scope = ChainMap({}, dict(names))
        sole = sole_expression(tree) if isinstance(tree, nodes.Template) else next(tree.iter_child_nodes())
        self.outline = self._value(sole or tree, scope)

    def _value(self, node: nodes.Node, scope: _Scope) -> Outline:
        match node:
            case nodes.Name(ctx="load"):
                return self._name(node, scope)
            case nodes.Getattr() | nodes.Getitem():
                return self._part(node, scope)
            case nodes.Filter():
                return self._filtered(node, scope)
            case nodes.Call(node=nodes.Getattr(node=owner)):
                self._all([owner, *node.iter_child_nodes(exclude=("node",))], scope)
            case nodes.Dict() if all(isinstance(pair.key, nodes.Const) for pair in node.items):
                fields = {str(pair.key.as_const()): self._value(pair.value, scope) for pair in node.items}
                return MappingOf(fields, "the mapping")
            case nodes.Compare(ops=[nodes.Operand(op="eq" | "ne", expr=nodes.Const(value=str() as wanted))]):
                self._compare(node.expr, wanted, scope)
            case nodes.Compare(ops=[nodes.Operand(op=op, expr=nodes.Const(value=int() | float() as other))]):
                if isinstance(self._value(node.expr, scope), SomeText) and op not in ("in", "notin"):
                    advice = 'Compare it with text, such as "true"' if isinstance(other, bool) else "Add `| float`"
                    reason = f"that is text, which cannot be compared with {str(other).lower()}. {advice}."
                    self._report(node, spelled(node.expr), reason, str(other))
            case nodes.Stmt():
                self._statement(node, scope)
            case _:
                self._all(node.iter_child_nodes(), scope)
        return None

    def _compare(self, node: nodes.Node, wanted: str, scope: _Scope) -> None:
        """Only a near miss counts: a value that is far from all may be meant never to come."""
        text = self._value(node, scope)
        if isinstance(text, SomeText) and wanted not in text.values and suggestion(wanted, text.values):
            self._report(
                node, spelled(node), f'that is never "{wanted}".{choices(wanted, text.values, "It is one of")}', wanted
            )

    def _all(self, children: Iterable[nodes.Node | None], scope: _Scope) -> None:
        for child in filter(None, children):
            self._value(child, scope)

    def _statement(self, node: nodes.Stmt, scope: _Scope) -> None:
        match node:
            case nodes.For():
                inner = scope.new_child({"loop": None})
                over = self._value(node.iter, scope)
                _bind(node.target, _A_KEY if isinstance(over, MappingOf) else element_of(over), inner)
                self._all([node.test, *node.body], inner)
                self._all(node.else_, scope.new_child())
            case nodes.Assign():
                _bind(node.target, self._value(node.node, scope), scope)
            case nodes.AssignBlock():
                self._all(node.body, scope.new_child())
                _bind(node.target, None, scope)
            case nodes.With():
                inner = scope.new_child()
                for target, value in zip(node.targets, node.values, strict=True):
                    _bind(target, self._value(value, scope), inner)
                self._all(node.body, inner)
            case nodes.If():
                bodies: list[Iterable[nodes.Node]] = [[node.test, *node.body], node.elif_, node.else_]
                branches = [scope.new_child() for _ in bodies]
                for body, branch in zip(bodies, branches, strict=True):
                    self._all(body, branch)
                scope.update({name: None for branch in branches for name in branch.maps[0]})
            case nodes.Macro() | nodes.CallBlock():
                # A macro sees names as they are when it is called.
                local = [name.name for name in self._tree.find_all(nodes.Name) if name.ctx != "load"]
                local += [macro.name for macro in self._tree.find_all(nodes.Macro)]
                inner = scope.new_child(dict.fromkeys([*local, "caller", "varargs", "kwargs"]))
                self._all(node.iter_child_nodes(), inner)
                if isinstance(node, nodes.Macro):
                    scope[node.name] = None
            case _:
                self._all(node.iter_child_nodes(), scope)

    def _name(self, node: nodes.Name, scope: _Scope) -> Outline:
        found = scope.get(node.name)
        if isinstance(found, Absent):
            if node.name == "secrets" or node.name not in self._guarded:
                self._report(node, node.name, found.reason, node.name)
            return None
        if node.name not in scope and node.name not in GLOBALS and node.name not in self._guarded:
            names = [name for name, outline in scope.items() if not isinstance(outline, Absent)]
            advice = choices(node.name, names, "The names here are")
            for name in ("steps", "inputs", "vars", "item"):
                if isinstance(owner := scope.get(name), MappingOf) and node.name in owner.fields:
                    advice = f' Did you mean "{name}.{node.name}{".output" if name == "steps" else ""}"?'
            self._report(node, node.name, f"there is no such name.{advice}", node.name)
        return found

    def _part(self, node: nodes.Getattr | nodes.Getitem, scope: _Scope) -> Outline:
        owner = self._value(node.node, scope)
        if (name := field_name(node)) is not None:
            path = spelled(node)
            item = scope.get("item")
            if (
                path == f"input.{name}"
                and isinstance(owner, ListOf)
                and isinstance(item, MappingOf)
                and name in item.fields
            ):
                owner = MappingOf({name: Absent(f'`input` is the whole list. Did you mean "item.{name}"?')}, "")
            return self._field(owner, name, node, path, is_guarded=path in self._guarded)
        assert isinstance(node, nodes.Getitem)
        self._value(node.arg, scope)
        if isinstance(owner, Pair):
            return owner.rows if isinstance(node.arg, nodes.Const) and node.arg.value == 1 else None
        return owner if isinstance(owner, ListOf) and isinstance(node.arg, nodes.Slice) else element_of(owner)

    def _field(self, owner: Outline, name: str, node: nodes.Node, path: str, *, is_guarded: bool) -> Outline:
        match owner:
            case MappingOf() if name in owner.fields:
                found = owner.fields[name]
                if not isinstance(found, Absent):
                    return found
                reason = found.reason
            case MappingOf(any_case=True) if spelling := in_other_case(name, owner.fields):
                return owner.fields[spelling]
            # wf itself adds fields such as `_error`.
            case MappingOf(is_closed=True) if not name.startswith("_"):
                advice = choices(name, owner.fields, f"Its {owner.noun}s are")
                if "output" in owner.fields and isinstance(output := owner.fields["output"], MappingOf):
                    advice = f' Did you mean "output.{name}"?' if name in output.fields else advice
                reason = f"{owner.owner} has no such {owner.noun}.\n {advice}"
            case ListOf():
                reason = f"that is a list. For the field of each element, write `| map(attribute='{name}')`."
            case SomeText():
                reason = f"that is text, which has no fields.{owner.advice}"
            case _:
                return owner.rows if isinstance(owner, Pair) and name == "list" else None
        if not is_guarded:
            self._report(node, path, reason, name)
        return None

    def _filtered(self, node: nodes.Filter, scope: _Scope) -> Outline:
        value = self._value(node.node, scope) if node.node else None
        arguments = [self._value(argument, scope) for argument in node.args]
        self._all([*node.kwargs, node.dyn_args, node.dyn_kwargs], scope)
        row = element_of(value)
        named = {str(keyword.key): keyword.value for keyword in node.kwargs}
        attribute = node.args[0] if node.args and node.name in _FIELD_COMES_FIRST else named.get("attribute")
        tests = {argument.value for argument in node.args[1:2] if isinstance(argument, nodes.Const)}
        field = self._attribute(row, attribute, node, is_guarded="default" in named or bool(tests & _GUARDS))
        match node.name:
            case name if name in _KEEP_ROWS and isinstance(value, ListOf):
                # Rows that were picked for having a field may have it, whatever their outline says.
                return ListOf(None) if tests & _GUARDS else value
            case name if name in _PICK_A_ROW:
                return row
            case "map" if "default" not in named:
                return ListOf(field)
            case "batch" | "slice" if isinstance(value, ListOf):
                return ListOf(value)
            case "groupby":
                return ListOf(Pair(ListOf(row)))
            case "flatten" if not node.args and not named:
                while isinstance(row, ListOf):
                    row = row.element
                return ListOf(None if isinstance(row, Pair) else row)
            case "explode" if isinstance(row, MappingOf) and isinstance(attribute, nodes.Const):
                if "suffix" in named or len(arguments) > 1:
                    return None
                if isinstance(element := element_of(field), SomeText):
                    return ListOf(replace(row, fields={**row.fields, attribute.value: element}))
                parent = {name: each for name, each in row.fields.items() if name != attribute.value}
                return ListOf(overlaid(replace(row, fields=parent), element))
            case "explode_chunks" if isinstance(row, MappingOf):
                return ListOf(replace(row, fields={**row.fields, "start": None}))
            case "join_on" if len(arguments) > 1:
                other = element_of(arguments[0])
                self._attribute(row, node.args[1], node)
                self._attribute(other, named.get("other_key", node.args[:3][-1]), node)
                return None if "suffix" in named or len(arguments) > 3 else ListOf(overlaid(other, row))
        return None

    def _attribute(
        self, row: Outline, path: nodes.Node | None, node: nodes.Filter, is_guarded: bool = False
    ) -> Outline:
        if not isinstance(path, nodes.Const) or not isinstance(path.value, str) or "," in path.value:
            return None
        if isinstance(row, MappingOf) and path.value in row.fields:
            return row.fields[path.value]
        for name in path.value.split("."):
            if re.fullmatch(r"\d+", name):
                row = element_of(row)
            else:
                row = self._field(row, name, path, f'"{path.value}" in `{node.name}`', is_guarded=is_guarded)
        return row

    def _report(self, node: nodes.Node, path: str, reason: str, needle: str) -> None:
        self.findings.append(Finding(f"reads {path}, but {reason}", node.lineno, needle))


def _bind(target: nodes.Node, outline: Outline, scope: _Scope) -> None:
    scope.update(dict.fromkeys(stored_names(target)))
    match target:
        case nodes.Name():
            scope[target.name] = outline
        case nodes.Tuple(items=[_, nodes.Name(name=name)]) if isinstance(outline, Pair):
            scope[name] = outline.rows
