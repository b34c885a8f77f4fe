"""Loads and calls the functions that a project names: `python` steps, tools and hooks."""

import asyncio
import contextlib
import functools
import importlib
import importlib.util
import inspect
import itertools
import operator
import sys
import threading
import traceback
from collections.abc import Awaitable, Callable, Iterable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

import pydantic_core

from wf_defs.steps.functions.loop import Loop
from wf_resources.errors import CommandFailed, ItemError, StepError, StorageError, WfError
from wf_resources.frames import frame_rows, is_frame
from wf_resources.values import Json, decode, encode

FUNCTION_THREAD = "wf-function"
"""The name of each thread on which a plain function runs. It outlives an attempt that timed out."""

_importing = threading.RLock()
_projects: list[str] = []
_sources: dict[str, tuple[Path, bytes | None]] = {}
"""The project's modules that were imported here, each with its file and what that held."""


def load_function(project: Path, target: str) -> Callable[..., Any]:
    module_name, _, name = target.partition(":")
    try:
        with _importing:
            _forget_outdated(project)
            with _noting_sources(project):
                module = _import(project, module_name)
        function: Callable[..., Any] = operator.attrgetter(name)(module)
    except BaseException as error:
        raise StepError(f"{target} cannot be loaded: {describe(error, project)}") from error
    return function


async def call_function(
    project: Path,
    target: str,
    call: Callable[[], Any],
    most_yielded: int | None = None,
    see: Callable[[Any], None] = lambda result: None,
) -> Json:
    """What a plain or async function returns, as JSON. `call` runs on a thread. Raises CommandFailed if it raises.

    `see` is given the result with its own types.
    """

    def as_json(returned: Any) -> Json:
        result = _as_json(returned, target)
        see(returned)
        return result

    def failure(error: BaseException) -> WfError:
        cause = error
        while isinstance(cause, BaseExceptionGroup):
            cause = cause.exceptions[0]
        # A spent budget or a wrong key, met by `ask`, stops the step as it would any other.
        if isinstance(cause, StepError | StorageError):
            return type(cause)(str(cause))
        return CommandFailed(f"{target} raised {describe(error, project)}")

    def start() -> Any:
        threading.current_thread().name = FUNCTION_THREAD
        try:
            returned = call()
            returned = list(itertools.islice(returned, most_yielded)) if inspect.isgenerator(returned) else returned
        except BaseException as error:  # Some would end the run's loop. No signal reaches this thread.
            raise failure(error) from error
        return returned if inspect.isawaitable(returned) else as_json(returned)

    async def finish(awaitable: Awaitable[Any]) -> Json:
        try:
            returned = await awaitable
        except BaseException as error:
            # In Python 3.11, a TaskGroup that failed leaves its task marked as cancelling.
            if isinstance(error, asyncio.CancelledError) and (task := asyncio.current_task()) and task.cancelling():
                raise
            raise failure(error) from error
        return as_json(returned)

    returned = await asyncio.to_thread(start)
    return (
        await asyncio.wrap_future(user_loop().submit(finish(returned))) if inspect.isawaitable(returned) else returned
    )


def describe(error: BaseException, project: Path) -> str:
    """The exception and the project's line that raised it, without wf's own frames."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    text = f"{type(error).__name__}: {error}".removesuffix(": ")
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        if _is_users(path := Path(frame.filename), project):
            return f"{text} ({path.relative_to(project)}:{frame.lineno})"
    return text


@functools.cache
def user_loop() -> Loop:
    """Users' coroutines get a loop apart from the run's, so one that blocks stalls no call and no cancel."""
    return Loop("wf-user-code")


def _as_json(returned: Any, target: str) -> Json:
    try:
        return decode(encode(returned))
    except (ValueError, RecursionError):
        try:
            return decode(pydantic_core.to_json(returned, fallback=_plain, inf_nan_mode="null"))
        except ValueError as error:
            cause = str(error).rpartition("TypeError: ")[2]
            raise ItemError(
                f"{target} returned something that is not JSON: {cause}. "
                "Return text, numbers, lists, dicts, dates, data frames, dataclasses or pydantic models."
            ) from error


def _plain(value: Any) -> Any:
    """numpy's arrays and numbers, paths, ranges and views of dicts have an evident JSON form."""
    if is_frame(value):
        return frame_rows(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    if type(value).__module__ == "builtins" and isinstance(value, Iterable):
        return list(value)
    raise TypeError(f"a value of type {type(value).__name__}")


def _is_users(path: Path, project: Path) -> bool:
    """A project may hold its virtual environment, or wf itself."""
    is_ours = any(path.is_relative_to(Path(__file__).parents[3] / name) for name in ("wf_defs", "wf_resources"))
    return path.is_relative_to(project) and not is_ours and "site-packages" not in path.parts


def _content(path: Path) -> bytes | None:
    return path.read_bytes() if path.is_file() else None


def _forget_outdated(project: Path) -> None:
    """A process may outlive a run, and then must not call code that was edited since, or another project's."""
    if all(path.is_relative_to(project) and _content(path) == content for path, content in _sources.values()):
        return
    for name in _sources:
        sys.modules.pop(name, None)
    _sources.clear()


@contextlib.contextmanager
def _noting_sources(project: Path) -> Iterator[None]:
    before = set(sys.modules)
    try:
        yield
    finally:
        for name in set(sys.modules) - before:
            spec = getattr(sys.modules.get(name), "__spec__", None)
            place = spec and (spec.origin or next(iter(spec.submodule_search_locations or ()), None))
            if place and _is_users(Path(place), project):
                _sources[name] = Path(place), _content(Path(place))
                # From its bytecode, Python would miss an edit that keeps the file's size and comes within the second.
                with contextlib.suppress(OSError):
                    Path(importlib.util.cache_from_source(place)).unlink()


def _put_on_path(project: str) -> None:
    """Behind the libraries, so that a csv.py cannot replace what wf has yet to import, but before other projects."""
    if project in _projects or project not in sys.path:
        _projects[:] = dict.fromkeys([project, *_projects])
        sys.path[:] = [*(entry for entry in sys.path if entry not in _projects), *_projects]


def _import(project: Path, name: str) -> ModuleType:
    _put_on_path(str(project))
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
