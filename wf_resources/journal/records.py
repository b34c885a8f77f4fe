"""What the journal holds. A field may be added, with a default. To rename one takes a migration."""

import time
from dataclasses import astuple, dataclass, field
from typing import Literal, NamedTuple

from wf_resources.values import Json

RunStatus = Literal["running", "waiting", "succeeded", "failed", "timed_out", "canceled", "interrupted"]
StepStatus = Literal["succeeded", "failed", "skipped", "not_run", "running", "waiting"]
Collector = Literal["process", "person", "sensor"]

RunLine = dict[str, Json]
"""`{run_id, pipeline, status, preview, started, duration_s}`."""

ArtifactRef = dict[str, Json]
"""`{id, path, schema, size}`. The path is relative, so a project can be moved."""


@dataclass(slots=True)
class Usage:
    calls: int = 0
    reused: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost_usd: float | None = None
    """None: no call had a price."""
    saved_tokens: int = 0
    saved_usd: float | None = None
    cached_tokens: int = 0
    """A part of `input_tokens`."""
    unpriced_calls: int = 0
    resent: int = 0

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def add(self, other: "Usage") -> None:
        self.calls += other.calls
        self.reused += other.reused
        self.input_tokens += other.input_tokens
        self.output_tokens += other.output_tokens
        self.saved_tokens += other.saved_tokens
        self.cached_tokens += other.cached_tokens
        self.unpriced_calls += other.unpriced_calls
        self.resent += other.resent
        if other.cost_usd is not None:
            self.cost_usd = (self.cost_usd or 0) + other.cost_usd
        if other.saved_usd is not None:
            self.saved_usd = (self.saved_usd or 0) + other.saved_usd

    def times(self, factor: float) -> "Usage":
        return Usage(*(round(each * factor) if type(each) is int else each and each * factor for each in astuple(self)))


@dataclass
class RunRecord:
    """A run as its user knows it. Each resume or approval is a further leg of it, and a Dagster run of its own."""

    id: str
    pipeline: str
    started: float
    status: RunStatus = "running"
    preview: bool = False
    leg: int = 0
    dagster_run_id: str = ""
    leg_started: float = 0.0
    duration_s: float = 0.0
    """Of the legs that have ended."""
    timeout_used_s: float = 0.0
    """What earlier legs took of the run's `timeout`."""
    options: dict[str, Json] = field(default_factory=dict)
    store: str | None = None
    operation: str | None = None
    outline: dict[str, dict[str, Json]] = field(default_factory=dict)
    """The steps in the file's order, so that the result outlives the file."""
    error: str | None = None
    warnings: list[str] = field(default_factory=list)
    output: ArtifactRef | None = None
    variables: dict[str, ArtifactRef] = field(default_factory=dict)
    replaced: list[str] = field(default_factory=list)
    """The providers that were not those of wf.yaml, as in a test. Only runs with the same take its outputs."""
    collector: Collector = "process"
    """Who waits for this leg's batches. Unless its own process does, the leg ends as waiting."""
    partition: str | None = None
    format: int = 2
    """That of the journal when the run began."""


@dataclass
class StepRecord:
    key: str
    name: str | None
    """The step's name in the result, which all its rounds share. None for the engine's own bookkeeping."""
    leg: int = 0
    """The record describes the run only if this is the run's present leg. Else it just remembers finished work."""
    position: int = 0
    round: int | None = None
    status: StepStatus = "not_run"
    error: str | None = None
    warnings: list[str] = field(default_factory=list)
    started: float | None = None
    duration_s: float = 0.0
    context: dict[str, Json] = field(default_factory=dict)
    fingerprint: str | None = None
    """The digest of the tasks that made `artifact`, followed by that of their output."""
    artifact: ArtifactRef | None = None
    made_during: tuple[float, float] | None = None
    """When the work that made `artifact` began and ended."""
    failure: tuple[str, str] | None = None
    """For a step that was stopped, and allowed to fail: the digest of its tasks, and its error."""
    stops_run: bool = False
    """Its failure is one that `continue_on_error` does not let pass: the project's budget is spent."""
    files: dict[str, Json] = field(default_factory=dict)
    snapshots: dict[str, tuple[str, ArtifactRef]] = field(default_factory=dict)
    """The stores that its templates read, as they were then, and after which of the run's own writes."""
    afresh_after: int | None = None
    """Set by `--from`: answers up to this attempt id do not count."""
    simulated: bool = False
    """In a preview: the output is made up, or was made from one that is."""
    question: str | None = None
    """What an `approve` step asks, and with `asked` the digest of that and its input."""
    asked: str | None = None
    first_written: list[str | None] = field(default_factory=list)
    """The fingerprints of the `write` steps that it asks about, when it first asked."""
    answer: dict[str, Json] | None = None
    open_until: float | None = None
    """With a `timeout`: when the answer becomes no."""
    waits_for: str | None = None
    """Why its work stopped, to go on in a later leg."""
    batches: list[str] = field(default_factory=list)
    """Those that it waits for."""
    items: ArtifactRef | None = None
    """The list that a `for_each` went through. It is stored before the first item starts."""
    item_count: int = 0
    row_key: str | None = None
    merge: bool | str | None = None
    clears_error: bool = False
    """These two say how answers are laid over the items."""
    given: dict[str, Json] = field(default_factory=dict)
    """For it and each step inside it: the fields that it `read`, the `inputs` that it named, and each row's `files`."""
    inputs: dict[str, str] = field(default_factory=dict)
    """The digest of each."""
    corrections_read: dict[str, float] = field(default_factory=dict)
    """For the same steps: when their corrections were last read."""
    own_answers: list[tuple[int, Json]] = field(default_factory=list)
    """For each corrected item: the model's `output` or `error`, or `is_same`, or nothing if it was not asked."""
    nearest: ArtifactRef | None = None
    """Where a score judges a step with `examples` from a list: for each item, the answer of the nearest."""
    outcomes_leg: int = 0
    """The leg whose outcomes are the step's, and those of the steps inside it."""
    origin: str | None = None
    """The run whose work a selection took over. Its id is in the digests of that work."""
    notes: dict[str, Json] = field(default_factory=dict)
    """What its kind adds to the step's result."""
    counts: dict[str, int] = field(default_factory=dict)
    """How many items stand at each status, of a `for_each` or of a step inside one."""
    scale: float = 1.0
    """In a preview of a long list: how many items each of the sample stands for."""
    item: int | None = None
    """Set only in the record of one item's gate, which holds a question and its answer."""

    def close_if_late(self) -> None:
        if self.open_until and time.time() > self.open_until:
            self.answer = {"approved": False, "note": "Nobody answered within the step's `timeout`."}


class Position(NamedTuple):
    """Where a task lies among the items of its step, and of the blocks around that."""

    item: int | None = None
    """The outermost item's index."""
    row_id: str | None = None
    """Names that item's `key`, or else its content."""
    inner_items: str | None = None
    """The further indices, such as `2.0`."""
    place: str | None = None
    """Names the items at all levels, and stays the same when rows are added or moved."""

    def within(self, index: int, row_id: str, occurrence: int) -> "Position":
        """`occurrence` tells equal rows apart."""
        place = f"{row_id}.{occurrence}"
        item, inner = self.indices_of(index)
        return Position(item, self.row_id or row_id, inner, f"{self.place}/{place}" if self.place else place)

    def indices_of(self, index: int) -> tuple[int, str | None]:
        """The `item` and `inner_items` of an item within this."""
        if self.item is None:
            return index, None
        return self.item, f"{self.inner_items}.{index}" if self.inner_items else str(index)


class AttemptRecord(NamedTuple):
    """A row of the table `attempts`."""

    run_id: str
    step: str
    item: int | None
    number: int
    time: float
    duration_s: float = 0.0
    question: str | None = None
    """The digest by which the answer is found again. None if it must not be."""
    sample: int = 0
    """Its number among the step's equal questions."""
    source: int | None = None
    """The attempt whose answer this one reuses. Its tokens and cost are then what was saved."""
    failure: str | None = None
    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost_usd: float | None = None
    answer: str | None = None
    """JSON: `{reply, output, error, files}`. An output that is the reply itself is left out."""
    detail: str | None = None
    """JSON: `{prompt, context, invocation}`, or for a call `{kind, name, request}`."""
    cached_tokens: int = 0
    resent: int = 0
    turn: int | None = None
    """Set if this is one of an attempt's several calls."""
    row_id: str | None = None
    inner_items: str | None = None
    place: str | None = None
    """Whose it is: for an attempt, the item of the block that its step is in; for a call, its task."""
    model: str | None = None
    """The one that was paid."""

    @property
    def usage(self) -> Usage:
        tokens_in, tokens_out, cost = self.input_tokens, self.output_tokens, self.cost_usd
        if self.source is not None:
            return Usage(reused=1, saved_tokens=tokens_in + tokens_out, saved_usd=cost, resent=self.resent)
        unpriced = self.calls if cost is None else 0
        return Usage(self.calls, 0, tokens_in, tokens_out, cost, 0, None, self.cached_tokens, unpriced, self.resent)


class Answer(NamedTuple):
    """An attempt as reuse needs it."""

    id: int
    run_id: str
    step: str
    question: str
    sample: int
    input_tokens: int
    output_tokens: int
    cost_usd: float | None
    answer: str
    place: str | None = None
