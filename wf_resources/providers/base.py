"""What the engine asks of a provider, and what it gets back."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Generic, Protocol, TypeVar

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from wf_resources.errors import BadReply, ItemError, ProviderUnusable, StepError
from wf_resources.providers.messages import Message, Native, Tool, ToolCall
from wf_resources.settings import Settings
from wf_resources.values import Json, encode

if TYPE_CHECKING:
    from wf_resources.providers.limits import Clock, Limits, MakeLimits
    from wf_resources.providers.prices import Pricing
    from wf_resources.secrets import Secrets

JSON_REQUEST = "Reply with JSON alone, fitting this JSON Schema:"
TOKEN_COUNTS = ("input_tokens", "output_tokens", "cached_tokens", "cache_write_tokens")
"""The fields of a `Reply` that count tokens."""


class Price(Settings):
    """USD for a million tokens."""

    input: NonNegativeFloat
    output: NonNegativeFloat
    cached_input: NonNegativeFloat | None = Field(None, description="For tokens read from the cache. Default: `input`.")
    cache_write: NonNegativeFloat | None = Field(None, description="For tokens put into the cache. Default: `input`.")

    def of(self, input_tokens: int, output_tokens: int, cached: int = 0, written: int = 0) -> float:
        """`cached` and `written` are parts of `input_tokens`."""
        reading = self.input if self.cached_input is None else self.cached_input
        writing = self.input if self.cache_write is None else self.cache_write
        plain = input_tokens - cached - written
        return (plain * self.input + cached * reading + written * writing + output_tokens * self.output) / 1e6


class ProviderSettings(Settings):
    """An entry of `providers` in wf.yaml. Strings may hold `${VAR}`, which the provider expands when it is used."""

    type: str = Field(description="The kind of provider.")
    model: str | None = Field(None, description="The model's name.")
    concurrency: PositiveInt = Field(16, description="How many calls run at once.")
    rpm: PositiveFloat | None = Field(None, description="The most requests a minute.")
    tpm: PositiveFloat | None = Field(None, description="The most tokens a minute.")
    price: Price | None = Field(None, description="USD for a million tokens.")
    fallback: str | None = Field(None, description="The provider that takes a call which this one cannot serve.")

    def secret_texts(self) -> list[str]:
        """The settings, unexpanded, whose values are secret."""
        return []


@dataclass(frozen=True, slots=True)
class Request:
    messages: Sequence[Message]
    """The system text first. Unless the provider takes files or tools, each is just a `role` and a text `content`."""
    model: str | None = None
    """None: the provider's own."""
    schema: Mapping[str, Json] | None = None
    temperature: float | None = None
    max_tokens: int | None = None
    params: Mapping[str, Json] = field(default_factory=dict)
    timeout: float | None = None
    """For the call itself. Waiting for a turn, or for a server to recover, does not count."""
    effort: str | None = None
    tools: Sequence[Tool] = ()
    files: Mapping[str, bytes] = field(default_factory=dict)
    """Those that the messages name, by their hash."""
    shared_start: tuple[int, int] | None = None
    """How many parts, and characters of the next, other requests begin with too."""
    file_tokens: int | None = None
    """An estimate from the files' pages, where a limit needs one."""


def json_instruction(schema: Mapping[str, Json]) -> str:
    """For a model that is not held to the schema in any other way."""
    return f"{JSON_REQUEST}\n{encode(schema).decode()}"


@dataclass(slots=True)
class Reply:
    text: str
    """As it came, with any thinking that the server left in it."""
    input_tokens: int = 0
    output_tokens: int = 0
    cost_usd: float | None = None
    flaw: str | None = None
    """Why this is no answer although it was paid for: it is cut, empty or refused."""
    invocation: Json = None
    """How it was obtained, for the journal."""
    cached_tokens: int = 0
    """The part of `input_tokens` that the provider had cached."""
    tool_calls: list[ToolCall] = field(default_factory=list)
    """What the model wants done before it answers. The journal keeps all fields, so each must be JSON."""
    cache_write_tokens: int = 0
    """The part of `input_tokens` that the provider put into its cache."""
    native: Native | None = None
    billing: dict[str, Json] = field(default_factory=dict)
    """What else sets the price, as genai-prices names it: `service_tier`, `speed`, `web_searches` and the like."""
    is_paused: bool = False
    """The model goes on once it is sent `native` back. Until then, the reply has a flaw."""
    is_hopeless: bool = False
    """Another try would have the same flaw."""

    def add_tokens(self, other: Reply) -> None:
        for name in TOKEN_COUNTS:
            setattr(self, name, getattr(self, name) + getattr(other, name))

    def check(self) -> None:
        if self.flaw:
            raise (ItemError if self.is_hopeless else BadReply)(self.flaw)


class Observer(Protocol):
    """The run's side of a call."""

    def admit(self) -> None:
        """Call once, when the request's turn has come and before it is first sent. Raises BudgetSpent."""

    def used(self, input_tokens: int, cost_usd: float | None, model: str | None = None) -> None:
        """Counts a paid call that has no `Reply` to tell of it: one for embeddings."""

    def resent(self, cause: str) -> None:
        """Counts a request that is sent again after a 429, a 5xx or a dropped connection."""

    def waiting(self, reason: str, seconds: float) -> None:
        """Tells the user that the call is held up. `reason` follows "waiting for"; 0 seconds means unknown."""

    def warn(self, message: str) -> None:
        """Adds a warning to the result. Equal messages count once."""


S = TypeVar("S", bound=ProviderSettings)


class Provider(ABC, Generic[S]):
    """One for each entry of `providers` and each run. Making one is cheap and cannot fail.

    Its coroutines all run on the run's event loop.
    """

    Settings: ClassVar[type[ProviderSettings]] = ProviderSettings
    is_agent: ClassVar[bool] = False
    """An agent works in a workspace and is never reused between runs; a chat model only answers."""
    reports_cost: ClassVar[bool] = False
    """Whether its replies have a cost even where the settings have no `price`."""
    takes_tools: ClassVar[bool] = False
    takes_files: ClassVar[bool] = False
    caches_when_told: ClassVar[bool] = False
    """Whether it needs a request's `shared_start`."""
    many_images: ClassVar[tuple[int, int] | None] = None
    """With more than so many images in a request, a side may have only so many pixels."""

    def __init__(self, name: str, settings: S, secrets: Secrets, project: Path) -> None:
        self.name = name
        self.settings = settings
        self.secrets = secrets
        self.project = project
        self.make_limits: MakeLimits | None = None
        """Set before the first call where machines share the limits. `open_limits` heeds it."""

    def identity(self, model: str | None) -> Json:
        """Who would answer: the part of a call's key that the request does not hold. It holds no secret."""
        return [self.settings.type, self.secrets.expand(model or self.settings.model or "")]

    def model_name(self, model: str | None) -> str:
        """Under which its calls are booked."""
        if "${" not in (written := model or self.settings.model or self.name):
            return written
        with suppress(StepError):
            return self.secrets.mask_text(self.secrets.expand(written))
        return self.name

    def served_at(self) -> str:
        """The address by which its prices are found."""
        return ""

    def pricing_for(self, model: str | None, price: Price | None = None) -> Pricing:
        """For an agent with this model and price of its own."""
        from wf_resources.providers.prices import Pricing

        settings = self.settings
        if "${" in f"{settings.model}{model}":
            with suppress(StepError):
                settings = settings.model_copy(update={"model": self.secrets.expand(settings.model or "")})
                model = self.secrets.expand(model or "")
        return Pricing(settings, model, price, self.served_at())

    def open_limits(self, clock: Clock, files_each: int = 1) -> Limits:
        """For calls that each hold so many open files. Close it with the provider."""
        from wf_resources.providers.limits import Limits

        make, name, settings = self.make_limits, self.name, self.settings
        limits = make(name, settings, clock) if make else Limits(name, settings, clock, self.project)
        limits.reserve_files(files_each)
        return limits

    @abstractmethod
    async def ask(self, request: Request, observer: Observer) -> Reply:
        """Gets one reply, within this provider's limits, waiting out faults that pass.

        Raises ProviderUnusable if no request can succeed, ItemError if this one cannot, or AttemptTimeout.
        """

    async def embed(self, texts: Sequence[str], model: str | None, observer: Observer) -> list[list[float]]:
        """One vector for each text."""
        raise ProviderUnusable(f'Provider "{self.name}" cannot embed texts. Use one of type local or openai.')

    async def close(self) -> None:
        """Frees what the provider opened."""
