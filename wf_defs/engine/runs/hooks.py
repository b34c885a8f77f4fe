"""Calls the project's hooks, in order, on a thread of their own, so that none can slow or change the run."""

import inspect
import queue
import threading
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

from wf_defs.steps.functions.user_code import describe, load_function, user_loop
from wf_resources.errors import WfError
from wf_resources.values import Json, decode, encode


def user_hooks(project: Path, targets: Sequence[str]) -> dict[str, Callable[[Json], object]]:
    def call(target: str, event: Json) -> object:
        return load_function(project, target)(event)

    return {f"The hook {target}": partial(call, target) for target in targets}


class Hooks:
    def __init__(self, project: Path, targets: Mapping[str, Callable[[Json], object]]) -> None:
        """`targets` are named as a warning names them."""
        self._project, self._targets = project, targets
        self._events: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._warnings: dict[str, str] = {}
        self._thread = threading.Thread(target=self._deliver, name="wf-hooks", daemon=True)
        self._thread.start()

    def send(self, event: Json) -> None:
        self._events.put(encode(event))

    def finish(self, patience_s: float) -> list[str]:
        """Lets the hooks catch up, and returns a warning for each that failed."""
        self._events.put(None)
        self._thread.join(patience_s)
        late = [f"The hooks were still busy {patience_s:g} s after the run's end, and may have missed events."]
        return [*self._warnings.values(), *(late if self._thread.is_alive() else [])]

    def _deliver(self) -> None:
        while event := self._events.get():
            for target, hook in self._targets.items():
                try:
                    returned = hook(decode(event))
                    if inspect.isawaitable(returned) and (error := user_loop().submit(_outcome(returned)).result()):
                        raise error
                except BaseException as error:
                    cause = error if isinstance(error, WfError) else describe(error, self._project)
                    self._warnings.setdefault(target, f"{target} failed: {cause}")


async def _outcome(awaitable: Awaitable[object]) -> BaseException | None:
    # A SystemExit that left the task would end the loop.
    try:
        await awaitable
    except BaseException as error:
        return error
    return None
