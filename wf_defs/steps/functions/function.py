"""The `python` step."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

from wf_defs.spec.steps import PythonStep
from wf_defs.spec.templates import render
from wf_defs.steps.base import Attempt, Scope, StepContext, StepRunner
from wf_defs.steps.data.column_types import SourceTypes
from wf_defs.steps.functions.code_version import code_version
from wf_defs.steps.functions.user_code import call_function, load_function
from wf_defs.steps.prompting.asking import asking
from wf_defs.steps.touched import Touched
from wf_resources.frames import as_decimals, decimal_fields
from wf_resources.values import Json, map_text


class FunctionRunner(StepRunner[PythonStep]):
    """Calls one of the project's functions, plain or async."""

    def __init__(self, step: PythonStep, context: StepContext) -> None:
        super().__init__(step, context)
        self.shares_answers = step.reuse and "reuse" in step.model_fields_set
        self._types = SourceTypes(context, step)

    @property
    def is_deterministic(self) -> bool:
        return self.shares_answers

    def question(self, task: Json) -> Json:
        """What is kept is the result as `parse` and the shape left it."""
        return [task, self.step.parse, bool(self.step.json_schema)] if self.shares_answers else task

    @cached_property
    def _source(self) -> str:
        return code_version(self.context, self.step.python)

    @cached_property
    def _function(self) -> Callable[..., Any]:
        return load_function(self.services.project, self.step.python)

    def prepare(self, scope: Scope) -> Json:
        task = {"function": self.step.python, "source": self._source}
        if self.step.arguments is None:
            return {**task, "args": [self.input(scope)], "kwargs": {}}
        return {**task, "args": [], "kwargs": render(self.step.arguments, scope)}

    async def run(self, task: Json, attempt: Attempt) -> Json:
        def call() -> Any:
            # Other steps hold the same lists and mappings, and the function may change what it is given.
            args, kwargs = map_text([task["args"], task["kwargs"]], str)
            return self._function(*args, **kwargs)

        attempt.invocation = {"function": self.step.python}
        attempt.touched = touched = Touched(self.services.project)
        for argument in (*task["args"], *task["kwargs"].values()):
            touched.add(argument)  # Some libraries open a file without Python.
        with asking(self.context, attempt, self.context.agent), touched.listening():
            return await call_function(self.services.project, self.step.python, call, see=self._note_decimals)

    def _note_decimals(self, result: Any) -> None:
        self._types(as_decimals(decimal_fields(result)))
