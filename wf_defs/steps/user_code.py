"""Loads and calls the functions that a project names: `python` steps and hooks."""

import functools
import importlib
import importlib.util
import operator
import sys
import threading
import traceback
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

from wf_resources.errors import StepError
from wf_resources.loop import Loop

_importing = threading.RLock()


def load_function(project: Path, target: str) -> Callable[..., Any]:
    module_name, _, name = target.partition(":")
    try:
        with _importing:
            module = _import(project, module_name)
        function: Callable[..., Any] = operator.attrgetter(name)(module)
    except (Exception, SystemExit) as error:
        raise StepError(f"{target} cannot be loaded: {describe(error, project)}") from error
    return function


def describe(error: BaseException, project: Path) -> str:
    """The exception and the project's line that raised it, without wf's own frames."""
    text = f"{type(error).__name__}: {error}".removesuffix(": ")
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        path = Path(frame.filename)
        is_ours = path.is_relative_to(Path(__file__).parents[1]) or "site-packages" in path.parts
        if path.is_relative_to(project) and not is_ours:
            return f"{text} ({path.relative_to(project)}:{frame.lineno})"
    return text


@functools.cache
def user_loop() -> Loop:
    """Users' coroutines get a loop apart from the run's, so one that blocks stalls no call and no cancel."""
    return Loop("wf-user-code")


def _import(project: Path, name: str) -> ModuleType:
    if str(project) not in sys.path:
        sys.path.insert(0, str(project))
    top = name.partition(".")[0]
    if not _is_taken(top, project):
        return importlib.import_module(name)
    # The name belongs to the standard library or to another project, so this project's module gets a parent.
    parent = f"wf_project_{abs(hash(project))}"
    if parent not in sys.modules:
        package = sys.modules[parent] = ModuleType(parent)
        package.__path__ = [str(project)]
    return importlib.import_module(f"{parent}.{name}")


def _is_taken(name: str, project: Path) -> bool:
    if not ((project / name).is_dir() or (project / f"{name}.py").is_file()):
        return False
    importlib.invalidate_caches()
    found = importlib.util.find_spec(name)
    places = [found.origin or "", *(found.submodule_search_locations or [])] if found else []
    return not any(Path(place) in (project / name, project / f"{name}.py") for place in places)
