"""The `write` step."""

import asyncio
from pathlib import Path, PurePath

from wf_defs.spec.steps import WriteStep
from wf_defs.spec.templates import render_text
from wf_defs.steps.base import Attempt, Scope, StepContext, StepRunner
from wf_defs.steps.paths import locate
from wf_resources.errors import ItemError
from wf_resources.sinks import problems, write_file
from wf_resources.values import Json


class WriteRunner(StepRunner[WriteStep]):
    """Writes its input to a file, and gives the path."""

    def __init__(self, step: WriteStep, context: StepContext) -> None:
        super().__init__(step, context)
        self._writers: dict[Path, str] = {}

    def prepare(self, scope: Scope) -> Json:
        name = render_text(self.step.write, scope)
        if found := problems(name):
            raise ItemError(found[0])
        if self.context.trial:
            suffix = PurePath(name).suffix
            name = f"{name.removesuffix(suffix)}.trial{suffix}"
        return {"path": name, "value": self.input(scope)}

    async def run(self, task: Json, attempt: Attempt) -> Json:
        name = task["path"]
        path = locate(self.context, name, writing=True)
        if self._writers.setdefault(path, attempt.key) != attempt.key:
            self.context.observer.warn(f"Several items write {name}, so only one is kept. Give each its own path.")
        await asyncio.to_thread(write_file, path, task["value"], self.context.observer.warn, name=name)
        return name

    def simulate(self, task: Json, attempt: Attempt) -> Json:
        return task["path"]
