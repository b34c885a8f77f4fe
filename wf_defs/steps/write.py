"""The `write` step."""

import asyncio
from pathlib import PurePath

from wf_defs.spec.steps import WriteStep
from wf_defs.spec.templates import render_text
from wf_defs.steps.base import Attempt, Scope, StepRunner
from wf_defs.steps.paths import locate
from wf_resources.errors import ItemError
from wf_resources.sinks import problems, write_file
from wf_resources.values import Json


class WriteRunner(StepRunner[WriteStep]):
    """Writes its input to a file, and gives the path."""

    def prepare(self, scope: Scope) -> Json:
        name = render_text(self.step.write, scope)
        if found := problems(name):
            raise ItemError(found[0])
        if self.context.trial:
            suffix = PurePath(name).suffix
            name = f"{name.removesuffix(suffix)}.trial{suffix}"
        return {"path": name, "value": scope["input"]}

    async def run(self, task: Json, attempt: Attempt) -> Json:
        name = task["path"]
        path = locate(self.context, name, writing=True)
        await asyncio.to_thread(write_file, path, task["value"], self.context.observer.warn, name=name)
        return name

    def simulate(self, task: Json, attempt: Attempt) -> Json:
        return task["path"]
