"""Ties a step's work to the files that it touched, which its task cannot name beforehand.

A file that it read counts by its bytes. A file that it changed counts until an earlier step replaces it again, so a
person may edit what a run has written. Only a `write` is done again when its file is gone, since that is safe.
"""

import time

from wf_defs.engine.plans.dataflow import earlier
from wf_defs.engine.plans.plan import Node
from wf_defs.engine.runs.run import Run
from wf_defs.steps.touched import Touched
from wf_resources.values import Json, decode, digest

_ANY_FILE = ""


class FileMarks:
    def __init__(self, run: Run, node: Node) -> None:
        self._project, self._changes, self._key = run.services.project, run.own_changes, node.key
        self._is_write, self._is_kept = node.step.kind == "write", "reuse" in node.step.model_fields_set
        self._writers = [each.key for each in earlier(node) if each.step.kind in ("python", "run", "write")]

    def of(self, touched: Touched, place: str | None) -> Json:
        """What an answer keeps of its attempt's files. `place` is that of the block's item."""
        read, changed = touched.sorted_out()
        replaced = [*touched.replaced, _ANY_FILE] if touched.replaced else []
        self._changes.note_replaced({_name(name, self._key, place or ""): time.time() for name in replaced})
        marks = {
            "read": {name: self._changes.content(self._project / name) for name in read},
            "changed": {name: self._replaced_at(name, place) for name in changed},
            "left": {name: self._changes.content(self._project / name) for name in touched.replaced if self._is_kept},
        }
        for name, found in self._watched(marks).items():
            self._changes.is_as_found(self._key, name, found, is_sure=True)
        return {kind: files for kind, files in marks.items() if files}

    def stand(self, marks: Json, place: str | None) -> bool:
        is_undone = any(self._replaced_at(name, place) > then for name, then in marks.get("changed", {}).items())
        watched = self._watched(marks).items()
        return not is_undone and all(self._changes.is_as_found(self._key, name, found) for name, found in watched)

    def are_as_left(self, marks: Json) -> bool:
        """A function's result serves another run only with the files that it made."""
        return all(self._changes.content(self._project / name) == left for name, left in marks.get("left", {}).items())

    def _watched(self, marks: Json) -> dict[str, Json]:
        return dict.fromkeys(marks.get("changed", ()), True) if self._is_write else dict(marks.get("read", {}))

    def _replaced_at(self, name: str, place: str | None) -> float:
        """When an earlier step last replaced the file, for this item or for one around it."""
        levels = place.split("/") if place else []
        places = ["/".join(levels[:depth]) for depth in range(len(levels) + 1)]
        times = (self._changes.replaced_at(_name(name, key, each)) for key in self._writers for each in places)
        return max(times, default=0)


def last_replaced(run: Run, node: Node, place: str | None) -> float:
    """When the step last replaced a file, for this item of its block. 0 if it never has."""
    return run.own_changes.replaced_at(_name(_ANY_FILE, node.key, place or ""))


def watch_what_was_read(run: Run, node: Node) -> None:
    """For work that a worker did. Only the leading process sees all that the run does to those files later."""
    run.own_changes.reload()
    for key in (each.key for each in node.with_inner() if each.step.kind in ("python", "run")):
        for outcome in run.storage.journal.outcomes.shown(run.id, key, run.record.leg):
            for name, content in decode(outcome.answer or "{}").get("file_marks", {}).get("read", {}).items():
                run.own_changes.is_as_found(key, name, content, is_sure=True)


def _name(file: str, step: str, place: str) -> str:
    return digest(["replaced", file, step, place])
