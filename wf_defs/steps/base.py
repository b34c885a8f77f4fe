"""What a kind of step implements, and what the engine gives it."""

from __future__ import annotations

import threading
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Protocol, TypeVar, cast

from wf_defs.spec.shapes.quotes import as_asked
from wf_defs.spec.steps import Step
from wf_resources.journal.records import Position
from wf_resources.values import Json, held

if TYPE_CHECKING:
    from wf_defs.spec.config import Config
    from wf_defs.spec.shapes import Shape
    from wf_defs.steps.data.own_changes import OwnChanges
    from wf_defs.steps.prompting.model import Model
    from wf_defs.steps.touched import Touched
    from wf_resources.journal import Journal
    from wf_resources.providers.base import Observer, Provider, Reply
    from wf_resources.secrets import Secrets
    from wf_resources.storage.artifacts import Artifacts
    from wf_resources.storage.corrections import Correction
    from wf_resources.stores import Stores
    from wf_resources.workspace.guard import Guard

T = TypeVar("T")

Scope = Mapping[str, Json]
"""The names that templates see: `inputs`, `steps`, `input`, `item` and so on. Never `secrets`."""


@dataclass(frozen=True)
class Services:
    """The project and its resources, as one run sees them."""

    project: Path
    config: Config
    secrets: Secrets
    providers: Mapping[str, Provider[Any]]
    guard: Guard
    stores: Stores
    kept: dict[Hashable, Any] = field(default_factory=dict)
    _keeping: threading.RLock = field(default_factory=threading.RLock)

    def keep(self, key: Hashable, make: Callable[[], T]) -> T:
        """One object for each key and run. If it has a `close`, that is awaited on the run's loop when the run ends."""
        if key not in self.kept:
            with self._keeping:
                if key not in self.kept:
                    self.kept[key] = make()
        return cast(T, self.kept[key])

    @property
    def database_url(self) -> str | None:
        """That of the database which machines share. Without one, wf keeps files in the project."""
        return self.secrets.expand(self.config.storage.database or "") or None

    def is_agent(self, name: str) -> bool:
        """Whether the agent of this name is a command that works in a workspace, and no chat model."""
        return self.providers[self.config.agent(name).provider].is_agent


@dataclass(frozen=True, kw_only=True)
class StepContext:
    """Where a step stands in its run."""

    services: Services
    observer: Observer
    run_id: str
    pipeline: str
    key: str
    """Unique in the run: the step's id, with its round and its callers."""
    shape: Shape | None
    preview: bool
    trial: bool
    """The run has a `--limit` or a `--sample`, so its results must not replace real ones."""
    files: Path
    """The folder in which the step's promised `files` are kept with its artifact. It may not exist yet."""
    follows: Callable[[], Iterable[str]]
    """Gives the keys of the steps that it waits for, however indirectly."""
    paths_are_trusted: bool
    """False if the step's own key (`read`, `write`) was made from a step's output, a variable or a store."""
    collect: Callable[[Iterable[Json]], Sequence[Json]]
    """Makes an output of rows as they come, without holding many. It blocks, and in a trial may stop early."""
    artifacts: Artifacts
    agent: str | None
    """The pipeline's default."""
    earlier: Sequence[Step]
    """The steps that it waits for, however indirectly, in order. Also those before its blocks, and inside others."""
    decimal_inputs: Sequence[str]
    """The fields of the run's inputs that were given as decimals."""
    journal: Journal
    own_changes: OwnChanges
    listing: Step
    """The step whose `for_each` gives it its `item`, or else itself."""
    varies: Callable[[tuple[str, ...]], bool]
    """Whether the value of a name in its templates, such as ("steps", "a"), may differ from item to item."""
    corrections: Callable[[], Sequence[Correction]]
    run_format: int
    """That of the journal when the run began."""


class Caller(Protocol):
    """Makes one attempt's calls. It alone sees to the journal, reuse, the budget, fallbacks and usage.

    A runner is a plain loop over it. A later attempt or a resume goes through that loop again, and is given what the
    task's earlier calls brought. Its methods may run at the same time, on the run's event loop.
    """

    async def ask(self, model: Model, messages: Sequence[Json], *, answers: Sequence[Json] | None = None) -> Reply:
        """A model's reply, from the journal or else paid for.

        A runner that `shares_answers` makes this one call, and names the messages that it `answers`: its task's,
        without the correction of a bad reply.
        """

    async def use(self, name: str, request: Json, work: Callable[[], Awaitable[Json]]) -> Json:
        """A tool's result: what `work` gives, once for this task in this run. A key `error` in it is shown as one."""

    async def note(self, kind: str, name: str, request: Json, reply: Json, began: float, used: Reply | None) -> None:
        """Records a `model` or `tool` call that an agent has made by itself, and charges the budget for it."""

    def check_budget(self) -> None:
        """Raises BudgetSpent if work that is under way has no tokens or dollars left."""

    async def reject(self, replies: Sequence[Reply]) -> None:
        """Gives these replies up, so that their questions are asked anew. The engine does so for a failed item."""


@dataclass(frozen=True, slots=True)
class Rejection:
    """An earlier reply to the same task, and what was wrong with it."""

    reply: str | None
    error: str


@dataclass(slots=True)
class Attempt:
    """One try at one task. The runner fills in the record as it goes, so that a failure leaves one too."""

    scope: Scope
    key: str
    """The same for every attempt at this task in this run, also after a resume."""
    number: int = 1
    rejected: Rejection | None = None

    prompt: str | None = None
    reply: str | None = None
    invocation: Json = None
    calls: int = 0
    """The replies that were paid for without the `caller`, which counts its own. The next five belong to them."""
    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    cost_usd: float | None = None
    model: str | None = field(default=None, kw_only=True)
    files: dict[str, str] = field(default_factory=dict)
    """Promised files by name: where each is kept."""
    steps: dict[str, str | None] = field(default_factory=dict)
    """In a block: the status of each inner step that did not succeed, or None if the item did not come to it."""
    failed_parts: int = 0
    """How many rows of a good output stand for a failure."""
    resent_for: list[str] = field(default_factory=list)
    """Why requests were sent again."""
    own: Json = None
    """In a block that has used a correction: the `output` or `error` that it would have had without."""
    may_undo: bool = False
    """Later steps have worked on its workspace or file in an earlier leg. A runner that changes nothing clears this."""
    question: str = field(default="", kw_only=True)
    """The digest of its task."""
    position: Position = field(default_factory=Position)
    folder: str | None = None
    """The name of its item's own workspace."""
    caller: Caller = field(init=False, repr=False, compare=False)
    touched: Touched | None = None
    """A runner that works with the project's files sets it, and adds those to it."""
    file_marks: Json = None


S = TypeVar("S", bound=Step)


class StepRunner(ABC, Generic[S]):
    """Does one attempt on one input. Retries, items, reuse, shapes, the journal and events belong to the engine.

    One runner serves all items of a step. `run` is called on the run's event loop, so it must not block,
    and it is cancelled when the attempt or the run is out of time.
    """

    Spec: ClassVar[type[Step]]
    """The model of the step. A plugin's runner must set it."""
    shares_answers: bool = False
    """Whether an attempt is one call, whose answer another run may reuse. If not, only a resume reuses the output."""
    streams: ClassVar[bool] = False
    """Whether `input` may give a `LongList` in place of a list."""
    times_itself: ClassVar[bool] = False
    """Whether `run` applies the step's `timeout` itself."""
    runs_in_preview: ClassVar[bool] = False
    """Whether `run` is free and changes nothing. If not, a preview calls `simulate`."""

    def __init__(self, step: S, context: StepContext) -> None:
        self.step = step
        self.context = context
        self.services = context.services

    @property
    def concurrency(self) -> int:
        """How many items run at once, unless the step says."""
        return 1

    def input(self, scope: Scope) -> Json:
        """What the step works on: in `for_each` the item, unless the step names an `input` of its own."""
        works_on_item = self.step.for_each is not None and "input" not in self.step.model_fields_set
        value = scope["item" if works_on_item else "input"]
        return value if self.streams else held(value)

    @abstractmethod
    def prepare(self, scope: Scope) -> Json:
        """Renders the task: all that decides the outcome, and no secret. It changes nothing and may be repeated.

        The engine prepares every item before it runs the first, and does a task again only if it differs.
        """

    @abstractmethod
    async def run(self, task: Json, attempt: Attempt) -> Json:
        """Does the task. The engine then holds the output to the step's shape and `expect`."""

    def finish(self, output: Json, scope: Scope) -> Json:
        """The output with its quotes placed in their source. It may be repeated. Raises BadReply or ItemError."""
        shape, services = self.context.shape, self.services
        if not (shape and shape.has_quotes):
            return output
        from wf_defs.steps.quoting import Quoting

        quoting = services.keep("quoting", lambda: Quoting(services.project, services.secrets))
        # Held to what was asked first, so that a model is told of its slips in the terms that it knows.
        shape.asked.conform(as_asked(output := held(output), shape.schema))
        return quoting.placed(output, shape.schema, self._quoted(scope), self.step.quoting)

    def check_source(self, scope: Scope) -> None:
        """Raises ItemError if quotes are wanted and the item has no text, so that nothing is paid for in vain."""
        if self.context.shape and self.context.shape.has_quotes:
            from wf_defs.steps.quoting import source_of

            source_of(self._quoted(scope), self.step.quoting)

    def _quoted(self, scope: Scope) -> Json:
        return scope["item" if "item" in scope and "input" not in self.step.model_fields_set else "input"]

    def question(self, task: Json) -> Json:
        """The part of the task by which its answer is found again."""
        return task

    @property
    def is_deterministic(self) -> bool:
        """Whether equal questions in one run may share one answer."""
        return False

    def recall(self, reply: str | None, output: Json) -> Json:
        """The output that a recorded answer stands for."""
        return output

    @property
    def acts(self) -> bool:
        """Whether it may change files, or anything else in the world."""
        return not (self.runs_in_preview or self.shares_answers)

    def simulate(self, task: Json, attempt: Attempt) -> Json:
        """Stands in for `run` in a preview."""
        from wf_defs.spec.templating.placeholder import Placeholder

        shape = self.context.shape
        return shape.example() if shape else Placeholder()
