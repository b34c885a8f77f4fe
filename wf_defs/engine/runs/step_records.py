"""The step records of one run, and the outputs that they point to."""

import threading
from abc import ABC, abstractmethod
from collections import OrderedDict

from wf_defs.engine.plans.plan import Node, Section
from wf_defs.engine.runs.storage import Storage
from wf_resources.journal.records import ArtifactRef, RunRecord, StepRecord, StepStatus
from wf_resources.storage.artifacts import Artifact
from wf_resources.storage.rows import Rows
from wf_resources.values import Json, digest_large

_CACHED_BYTES = 64 * 2**20


class StepRecords(ABC):
    """Those of one pass through a plan."""

    def __init__(self, leg: int, records: dict[str, StepRecord]) -> None:
        self._leg, self.records = leg, records

    def current(self, node: Node) -> StepRecord | None:
        """The node's record, if this leg has reached the node."""
        record = self.records.get(node.key)
        return record if record and record.leg == self._leg else None

    def status(self, node: Node) -> StepStatus:
        record = self.current(node)
        return record.status if record else "not_run"

    def record(self, node: Node) -> StepRecord:
        return self.records.get(node.key) or self.records.setdefault(node.key, StepRecord(node.key, node.name))

    def reach(self, node: Node, status: StepStatus) -> StepRecord:
        """Makes the node's record describe this leg. What it remembers of finished work stays."""
        record = self.record(node)
        record.name, record.position, record.round = (
            node.name if node.is_listed else None,
            node.position,
            node.section.round,
        )
        record.leg, record.status, record.error = self._leg, status, None
        return record

    def last_round(self, rounds: list[Section]) -> Section:
        """The latest of these rounds that began, or else the first."""
        begun = (section for section in reversed(rounds) if any(map(self.current, section.nodes.values())))
        return next(begun, rounds[0])

    @abstractmethod
    def output(self, node: Node) -> Json:
        """None unless the node has succeeded."""


class HeldRecords(StepRecords):
    """An item's. They last as long as its attempt."""

    def __init__(self, leg: int) -> None:
        super().__init__(leg, {})
        self.outputs: dict[Node, Json] = {}

    def output(self, node: Node) -> Json:
        return self.outputs.get(node)


class StoredRecords(StepRecords):
    """The run's own. They are in the journal, and their outputs are artifacts."""

    def __init__(self, storage: Storage, run: RunRecord) -> None:
        super().__init__(run.leg, storage.journal.steps(run.id))
        self._storage, self._run = storage, run
        self._cache: OrderedDict[str, tuple[int, Json]] = OrderedDict()
        self._lock = threading.RLock()

    def save(self, *records: StepRecord, event: Json = None) -> None:
        self._storage.journal.save(self._run.id, records, event)

    def reload(self, node: Node) -> None:
        """Reads the records that another machine wrote: the node's, and those of the steps inside it."""
        stored = self._storage.journal.steps(self._run.id)
        keys = [node.key, *(node.inner.every_key if node.inner else ())]
        self.records.update({key: stored[key] for key in keys if key in stored})

    def output(self, node: Node) -> Json:
        record = self.current(node)
        if record and record.status == "succeeded" and record.artifact:
            return self.content(record.artifact)
        return None

    def artifact(self, name: str, content: Json, schema: dict[str, str] | None = None) -> Artifact:
        identity = digest_large([name, schema, content])
        schema = schema or {"name": f"{self._run.pipeline}.{name}", "version": "1"}
        return Artifact(identity, self._run.id, name, schema, content)

    def store(self, artifact: Artifact, *, remember: bool = True) -> ArtifactRef:
        """For values that no op yields, and so no IO manager sees."""
        self._storage.artifacts.save(artifact)
        if remember:
            self.remember(artifact)
        return artifact.ref

    def content(self, ref: ArtifactRef) -> Json:
        with self._lock:
            if ref["id"] not in self._cache:
                self._keep(ref, self._storage.artifacts.load(ref))
            self._cache.move_to_end(ref["id"])
            return self._cache[ref["id"]][1]

    def remember(self, artifact: Artifact) -> None:
        # Rows are read from where they are stored.
        if not isinstance(artifact.content, Rows):
            with self._lock:
                self._keep(artifact.ref, artifact.content)

    def _keep(self, ref: ArtifactRef, content: Json) -> None:
        self._cache[ref["id"]] = ref["size"] - ref.get("rows_size", 0), content
        # A preview's placeholders would come back from a file as plain text.
        while not self._run.preview and len(self._cache) > 1 and self._cached_bytes() > _CACHED_BYTES:
            self._cache.popitem(last=False)

    def _cached_bytes(self) -> int:
        return sum(size for size, _ in self._cache.values())
