"""Finds the functions that a project names by reading their modules, which are never imported here."""

import ast
import contextlib
import importlib.util
import warnings
from collections.abc import Collection, Iterator
from pathlib import Path

from wf_defs.spec.templating.data import choices, suggestion

_Def = ast.FunctionDef | ast.AsyncFunctionDef


def function_source(project_root: Path, target: str) -> str:
    """What the function does, with all of the project's code that it uses, whatever the comments and layout."""
    module_name, _, name = target.partition(":")
    own = own_source(project_root, target)
    used = _Usage(project_root)
    with contextlib.suppress(RecursionError):
        used.follow(module_name, name.partition(".")[0])
    return "\n".join([own, *(source for source in used.sources() if source != own)])


def own_source(project_root: Path, target: str) -> str:
    """The function alone."""
    module_name, _, name = target.partition(":")
    path = _module_path(project_root, module_name)
    try:
        return ast.dump(_plain_def(module := _parse(path), name) or module) if path else target
    except (OSError, SyntaxError, ValueError, RecursionError):
        return target


def function_problem(project_root: Path, target: str, arguments: Collection[str] | None) -> str | None:
    """Why the function cannot be called with these named arguments or, for None, with one value."""
    found = _find(project_root, target)
    if isinstance(found, _Def):
        return None if found.decorator_list else _signature_problem(found, arguments)
    return found


def tool_problem(project_root: Path, target: str) -> str | None:
    found = _find(project_root, target)
    return found if isinstance(found, str) else None


class _Usage:
    """Gathers the statements, at the top of the project's modules, that a name depends on."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._modules: dict[str, list[tuple[ast.stmt, set[str]]]] = {}
        self._followed: set[tuple[str, str]] = set()
        self._found: set[ast.stmt] = set()

    def sources(self) -> list[str]:
        statements = (node for name in sorted(self._modules) for node, _ in self._modules[name])
        return [ast.dump(node) for node in statements if node in self._found]

    def follow(self, module: str, name: str) -> None:
        """`*` stands for all of the module."""
        if (module, name) in self._followed:
            return
        self._followed.add((module, name))
        for statement, touched in self._statements(module):
            if name != "*" and touched.isdisjoint({name, "*"}):
                continue
            is_import = isinstance(statement, ast.Import | ast.ImportFrom)
            if not is_import:
                self._found.add(statement)
            for node in ast.walk(statement):
                if isinstance(node, ast.Name):
                    self.follow(module, node.id)
                elif isinstance(node, ast.Import | ast.ImportFrom):
                    self._follow_import(module, node, name if is_import else "*")

    def _follow_import(self, module: str, node: ast.Import | ast.ImportFrom, wanted: str) -> None:
        for alias in node.names:
            if wanted != "*" and _bound_by(alias) not in (wanted, "*"):
                continue
            if isinstance(node, ast.Import):
                self.follow(alias.name, "*")
                continue
            is_package = self._root.joinpath(*module.split("."), "__init__.py").is_file()
            parents = [*module.split("."), *[""] * is_package][: -node.level] if node.level else []
            source = ".".join(filter(None, [*parents, node.module]))
            self.follow(source, wanted if alias.name == "*" else alias.name)
            self.follow(f"{source}.{alias.name}", "*")

    def _statements(self, module: str) -> list[tuple[ast.stmt, set[str]]]:
        """Gives the module's statements, each with the names that it binds, or may change."""
        if module not in self._modules:
            self._modules[module] = []
            with contextlib.suppress(OSError, SyntaxError, ValueError):
                if module and (path := _module_path(self._root, module)):
                    self._modules[module] = [(node, _touched_by(node)) for node in _parse(path).body]
        return self._modules[module]


def _touched_by(statement: ast.stmt) -> set[str]:
    if isinstance(statement, ast.If) and "__main__" in ast.dump(statement.test):
        return set()
    names = {name for name, _ in _bindings(ast.Module([statement], []))}
    changing: list[ast.AST] = [statement]
    if isinstance(statement, _Def | ast.ClassDef):
        changing = [*statement.decorator_list]  # It may enter the function in a table.
    elif isinstance(statement, ast.Assign):
        changing = [*statement.targets]
    elif isinstance(statement, ast.AnnAssign):
        changing = [statement.target]
    return names | {node.id for part in changing for node in ast.walk(part) if isinstance(node, ast.Name)}


def _bound_by(alias: ast.alias) -> str:
    return alias.asname or alias.name.partition(".")[0]


def _find(project_root: Path, target: str) -> _Def | str | None:
    """The function's plain definition, or why there is no such function. None: only an import would tell."""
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
    return _plain_def(module, name)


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
            yield _bound_by(child), child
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
