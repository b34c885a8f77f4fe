"""Finds the functions that a project names by reading their modules, which are never imported here."""

import ast
import importlib.util
import warnings
from collections.abc import Collection, Iterator
from pathlib import Path

from wf_defs.spec.templating.data import choices, suggestion

_Def = ast.FunctionDef | ast.AsyncFunctionDef


def function_source(project_root: Path, target: str) -> str:
    """What the function does, whatever its comments and layout: a change in it is a change in its step."""
    module_name, _, name = target.partition(":")
    path = _module_path(project_root, module_name)
    try:
        return ast.dump(_plain_def(module := _parse(path), name) or module) if path else target
    except (OSError, SyntaxError, ValueError, RecursionError):
        return target


def function_problem(project_root: Path, target: str, arguments: Collection[str] | None) -> str | None:
    """Why the function cannot be called with these named arguments or, for None, with one value."""
    module_name, _, name = target.partition(":")
    if not all(part.isidentifier() for part in (*module_name.split("."), *name.split("."))):
        return "write it as module:function, such as tools:clean for the function clean in tools.py."
    path = _module_path(project_root, module_name)
    if path is None:
        return _missing_module(project_root, module_name)
    shown = path.relative_to(project_root)
    try:
        module = _parse(path)
    except SyntaxError as error:
        return f"{shown}:{error.lineno or 1} is not valid Python: {error.msg}."
    except (OSError, ValueError, RecursionError) as error:
        return f"{shown} cannot be read: {error}."
    names = dict.fromkeys(bound for bound, _ in _bindings(module))
    if names.keys().isdisjoint({name.partition(".")[0], "*", "__getattr__"}):
        functions = [bound for bound, node in _bindings(module) if isinstance(node, _Def)]
        return f'{shown} has no function "{name}".{choices(name, functions, "Its functions are")}'
    function = _plain_def(module, name)
    return _signature_problem(function, arguments) if function and not function.decorator_list else None


def _module_path(root: Path, module_name: str) -> Path | None:
    stem = root.joinpath(*module_name.split("."))
    return next((path for path in (stem / "__init__.py", Path(f"{stem}.py")) if path.is_file()), None)


def _missing_module(root: Path, module_name: str) -> str | None:
    top = module_name.partition(".")[0]
    if module_name.endswith(".py") and _module_path(root, module_name.removesuffix(".py")):
        return "name the module without .py."
    if not (root / top).is_dir() and not (root / f"{top}.py").exists() and importlib.util.find_spec(top):
        return None
    file = Path(*module_name.split(".")).with_suffix(".py")
    near = suggestion(file.stem, sorted(path.stem for path in (root / file.parent).glob("*.py")))
    return f'there is no module "{module_name}": the project has no {file}.{near}'


def _parse(path: Path) -> ast.Module:
    with warnings.catch_warnings(action="ignore"):
        return ast.parse(path.read_bytes())


def _bindings(node: ast.AST) -> Iterator[tuple[str, ast.AST]]:
    """The names that a module binds, also under `if` and `try`."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, _Def | ast.ClassDef):
            yield child.name, child
        elif isinstance(child, ast.alias):
            yield child.asname or child.name.partition(".")[0], child
        elif isinstance(child, ast.Name) and isinstance(child.ctx, ast.Store):
            yield child.id, child
        else:
            yield from _bindings(child)


def _plain_def(module: ast.Module, name: str) -> _Def | None:
    found = [node for bound, node in _bindings(module) if bound == name]
    return found[0] if len(found) == 1 and isinstance(found[0], _Def) else None


def _signature_problem(function: _Def, given: Collection[str] | None) -> str | None:
    signature = function.args
    positional = [each.arg for each in (*signature.posonlyargs, *signature.args)]
    required = positional[: len(positional) - len(signature.defaults)]
    required += [each.arg for each, value in zip(signature.kwonlyargs, signature.kw_defaults, strict=True) if not value]
    if given is None:
        if not positional and not signature.vararg:
            return "the function is called with one value, but takes none. Give it a parameter."
        given = positional[:1]
    elif not signature.kwarg:
        named = [each.arg for each in (*signature.args, *signature.kwonlyargs)]
        if extra := next((name for name in given if name not in named), None):
            return f'the function has no parameter "{extra}".{choices(extra, named, "Its parameters are")}'
    missing = [name for name in required if name not in given]
    return f"the function is not given a value for: {', '.join(missing)}." if missing else None
