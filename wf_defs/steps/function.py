"""The `python` step."""

import asyncio
import inspect
import threading
from collections.abc import Awaitable, Callable, Iterable
from functools import cached_property
from typing import Any

import pydantic_core

from wf_defs.spec.functions import function_source
from wf_defs.spec.steps import PythonStep
from wf_defs.spec.templates import render
from wf_defs.steps.base import Attempt, Scope, StepRunner
from wf_defs.steps.user_code import FUNCTION_THREAD, describe, load_function, user_loop
from wf_resources.errors import CommandFailed, ItemError
from wf_resources.values import Json, decode, digest, encode, map_text


class FunctionRunner(StepRunner[PythonStep]):
    """Calls one of the project's functions, plain or async."""

    @cached_property
    def _source(self) -> str:
        return digest(function_source(self.services.project, self.step.python))

    @cached_property
    def _function(self) -> Callable[..., Any]:
        return load_function(self.services.project, self.step.python)

    def prepare(self, scope: Scope) -> Json:
        task = {"function": self.step.python, "source": self._source}
        if self.step.arguments is None:
            return {**task, "args": [self.input(scope)], "kwargs": {}}
        return {**task, "args": [], "kwargs": render(self.step.arguments, scope)}

    async def run(self, task: Json, attempt: Attempt) -> Json:
        attempt.invocation = {"function": self.step.python}
        returned = await asyncio.to_thread(self._call, task)
        if inspect.isawaitable(returned):
            return await asyncio.wrap_future(user_loop().submit(self._finish(returned)))
        return returned

    def _call(self, task: Json) -> Any:
        threading.current_thread().name = FUNCTION_THREAD
        function = self._function
        # Other steps hold the same lists and mappings, and the function may change what it is given.
        args, kwargs = map_text([task["args"], task["kwargs"]], str)
        try:
            returned = function(*args, **kwargs)
            returned = list(returned) if inspect.isgenerator(returned) else returned
        except BaseException as error:  # Some would end the run's loop. No signal reaches this thread.
            raise self._failure(error) from error
        return returned if inspect.isawaitable(returned) else self._as_json(returned)

    async def _finish(self, awaitable: Awaitable[Any]) -> Json:
        try:
            returned = await awaitable
        except BaseException as error:
            # In Python 3.11, a TaskGroup that failed leaves its task marked as cancelling.
            if isinstance(error, asyncio.CancelledError) and (task := asyncio.current_task()) and task.cancelling():
                raise
            raise self._failure(error) from error
        return self._as_json(returned)

    def _failure(self, error: BaseException) -> CommandFailed:
        return CommandFailed(f"{self.step.python} raised {describe(error, self.services.project)}")

    def _as_json(self, returned: Any) -> Json:
        try:
            return decode(encode(returned))
        except (ValueError, RecursionError):
            try:
                return decode(pydantic_core.to_json(returned, fallback=_plain, inf_nan_mode="null"))
            except ValueError as error:
                cause = str(error).rpartition("TypeError: ")[2]
                raise ItemError(
                    f"{self.step.python} returned something that is not JSON: {cause}. "
                    "Return text, numbers, lists, dicts, dates, dataclasses or pydantic models."
                ) from error


def _plain(value: Any) -> Any:
    """numpy's arrays and numbers, paths, ranges and views of dicts have an evident JSON form."""
    if hasattr(value, "tolist"):
        return value.tolist()
    if type(value).__module__ == "builtins" and isinstance(value, Iterable):
        return list(value)
    raise TypeError(f"a value of type {type(value).__name__}")
