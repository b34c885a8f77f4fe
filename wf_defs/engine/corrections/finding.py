"""Finds the correction that holds for a row: the one that was made for what the step is given now."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, cached_property, partial
from pathlib import Path
from typing import NamedTuple

from wf_defs.engine.corrections.given import Reads, bytes_of, input_digests, part_of
from wf_defs.engine.items.row_names import identity
from wf_defs.engine.plans.plan import Node
from wf_defs.engine.runs.storage import Storage
from wf_resources.journal.records import RunRecord, StepRecord
from wf_resources.storage.corrections import Correction, Given, canonical
from wf_resources.values import Json, digest

USUAL_KEYS = ("id", "path", "page")
"""With no `key`, these tell rows apart that the step reads alike."""


class Row(NamedTuple):
    item: Json
    inputs: Mapping[str, str]
    """The digest of each of the pipeline's."""
    files: Callable[[], str | None]


def row_name(item: Json, key: str | None) -> str:
    usual = key is None and isinstance(item, dict) and {name: item[name] for name in USUAL_KEYS if name in item}
    return identity(usual or item, key)


class Corrected:
    """A step's corrections."""

    def __init__(self, kept: Sequence[Correction], key: str | None) -> None:
        self.kept, self._key = kept, key
        self._by_row: defaultdict[str, list[Correction]] = defaultdict(list)
        self._by_read: dict[tuple[str, ...] | None, dict[str, list[Correction]]] = {}
        for each in kept:
            self._by_row[each.row].append(each)
            if given := each.given:
                self._by_read.setdefault(given.read, {}).setdefault(digest(canonical(given.item)), []).append(each)

    def may_hold(self, item: Json) -> bool:
        """Rules out most rows of a long list by one field, at a fraction of the cost of `holding`."""
        if self._telling is None or not isinstance(item, dict):
            return True
        for name, texts in self._telling.items():
            if name not in item or not isinstance(text := canonical(item[name]), str) or text in texts:
                return True
        return False

    @cached_property
    def _telling(self) -> dict[str, set[str]] | None:
        """The longest text of each correction's row, by its field. None if one has no text."""
        found: defaultdict[str, set[str]] = defaultdict(set)
        for each in self.kept:
            row = canonical(each.given.item) if each.given and isinstance(each.given.item, dict) else {}
            if not (texts := [(len(text), name, text) for name, text in row.items() if isinstance(text, str)]):
                return None
            _, name, text = max(texts)
            found[name].add(text)
        return found

    def holding(self, row: Row) -> list[Correction]:
        """The newest first."""
        found = [each for each in self._by_row.get(identity(row.item, self._key), ()) if not each.given]
        for read, by_item in self._by_read.items():
            for each in by_item.get(digest(canonical(part_of(row.item, read))), ()):
                assert each.given
                if each.given.inputs.items() <= row.inputs.items() and each.given.files in (None, row.files()):
                    found.append(each)
        return sorted(found, key=lambda each: -each.time)

    def made_for(self, item: Json) -> list[Correction]:
        """Whether they hold or not."""
        return self._by_row.get(row_name(item, self._key), [])


class RowsOfRun:
    """What a step was given in a run that is on record. `holder` is the record of the step that has the items."""

    def __init__(self, root: Path, storage: Storage, run: RunRecord, holder: StepRecord, node: Node) -> None:
        self._root, self._storage, self._run, self._holder, self._node = root, storage, run, holder, node
        self.key = (node.holder or node).step.key
        self._noted = holder.given.get(node.step_name)
        if self._noted is None:
            # Runs of formats 1 and 2 noted nothing, so the step's file must do.
            self._reads, inputs = Reads(node), holder.context.get("inputs")
            self._values = inputs if isinstance(inputs, dict) else run.options.get("inputs", {})
            self._inputs = input_digests(self._values)
            self._read, self._named = self._reads.fields, self._reads.inputs(self._inputs)
        else:
            self._inputs, self._read, self._named = holder.inputs, self._noted["read"], self._noted["inputs"]

    def row(self, index: int, item: Json) -> Row:
        return Row(item, self._inputs, cache(partial(self._files, index, item)))

    def holding(self, corrected: Corrected, items: Iterable[Json]) -> dict[int, list[Correction]]:
        """By a row's index, the corrections that hold for it, the newest first."""
        likely = (each for each in enumerate(items if corrected.kept else ()) if corrected.may_hold(each[1]))
        return {index: found for index, item in likely if (found := corrected.holding(self.row(index, item)))}

    def given(self, index: int, item: Json) -> Given:
        keys = [self.key] if self.key else [name for name in USUAL_KEYS if isinstance(item, dict) and name in item]
        read = None if self._read is None else tuple(sorted({*self._read, *keys})) or None
        inputs = {name: self._inputs[name] for name in self._named}
        return Given(read=read, item=part_of(item, read), inputs=inputs, files=self._files(index, item))

    def correction(self, index: int, item: Json, output: Json, time: float) -> Correction:
        return Correction(row=row_name(item, self.key), output=output, given=self.given(index, item), time=time)

    @cached_property
    def _noted_files(self) -> Json:
        return self._noted and self._noted["files"] and self._storage.artifacts.load(self._noted["files"])

    def _files(self, index: int, item: Json) -> str | None:
        if self._noted:
            return self._noted_files[index] if self._noted_files else None

        def as_then(name: str) -> str | None:
            path, attempts = self._root / name, self._storage.journal.attempts
            if (content := bytes_of(path)) is None or path.stat().st_ctime <= (self._holder.started or 0):
                return content
            sent = (each["prompt"] or "" for each in attempts.read(self._run.id, self._node.key, index))
            return content if any(content in str(each) for each in sent) else "changed"

        scope = {"item": item, self._reads.holder.step.alias or "item": item, "index": index, "inputs": self._values}
        return self._reads.files(scope, as_then)


def load_corrections(root: Path, storage: Storage, pipeline: str, node: Node) -> Corrected:
    corrections, step, file = storage.journal.corrections, node.step_name, node.step.corrections
    kept = corrections.of(pipeline, step, file)
    if untied := [each for each in kept if not each.given]:
        tied = _tied(root, storage, pipeline, node, {each.row: each for each in untied})
        if tied != untied:
            # A run must not move them into a file of the project.
            is_in_database = untied[0] in corrections.of(pipeline, step)
            corrections.change(pipeline, step, None if is_in_database else file, tied, untied)
            kept = corrections.of(pipeline, step, file)
    return Corrected(kept, (node.holder or node).step.key)


def _tied(root: Path, storage: Storage, pipeline: str, node: Node, untied: dict[str, Correction]) -> list[Correction]:
    """Migrates those of format 1: each is tied to what its row held in the last run before it was made.

    Where that run is gone, a later one must do. One that no run has gets the time 0, and waits for its row to come.
    """
    journal, found, pending = storage.journal, dict[str, Correction](), dict(untied)
    lines = journal.runs(pipeline)
    for line in lines if any(each.time for each in untied.values()) else lines[:1]:
        run = journal.run(line["run_id"]) if pending else None
        record = journal.step(run.id, (node.holder or node).key) if run and not run.preview else None
        if run and record and record.items and storage.artifacts.exists(record.items):
            rows = RowsOfRun(root, storage, run, record, node)
            for index, item in enumerate(storage.artifacts.load(record.items)):
                if old := pending.get(identity(item, rows.key)):
                    found[old.row] = rows.correction(index, item, old.output, old.time)
                    if run.started <= old.time:
                        del pending[old.row]
    return [found.get(row) or each.model_copy(update={"time": 0}) for row, each in untied.items()]
