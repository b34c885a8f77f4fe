"""What a source implements, and what it is given."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import ClassVar, Generic, Protocol, TypeAlias, TypeVar

from wf_resources.settings import Settings
from wf_resources.sources.documents.parsing import Parsed
from wf_resources.values import Json, texts_in

Warn: TypeAlias = Callable[[str], None]
Written: TypeAlias = Mapping[str, Json]
"""Options as the pipeline has them: not validated, and with templates where a value is not known yet."""
Parse: TypeAlias = Callable[..., Parsed]
"""Stands in for `documents.parsing.parse`."""


class ReadHistory(Protocol):
    """Which files earlier runs have read."""

    def is_new(self, path: Path) -> bool: ...

    def add(self, path: Path) -> None:
        """This new file has been read."""


@dataclass(frozen=True)
class Reading:
    """The run's side of a read."""

    project: Path
    locate: Callable[[str], Path]
    """Resolves a path that came from the options. Raises ItemError if the step may not go there."""
    warn: Warn
    """Adds a warning to the result."""
    cached: Parse | None = None
    history: ReadHistory | None = None
    """Set under `only: new`."""
    load_asset: Callable[[str], Json] | None = None
    """Gives a Dagster asset's value, by its key."""
    failed: Warn = lambda message: None
    """Is told of each file that gave a row with an `_error` in place of its text."""
    declare: Callable[[Mapping[str, Json]], None] = lambda columns: None
    """Tells a later `write` the types of columns, such as `{"price": {"type": "decimal"}}`."""


OptionsT = TypeVar("OptionsT", bound=Settings)


class Source(ABC, Generic[OptionsT]):
    """One read. A subclass sets `Options` and implements `read`; the rest is optional.

    Register it under the entry point group `wf.sources`, by the name of the option that selects it.
    `wf check` imports the module, so import heavy libraries inside `read`.
    """

    Options: ClassVar[type[Settings]]
    """The model of the mapping under `read`."""
    secret_options: ClassVar[tuple[str, ...]] = ()
    """Options that may hold `${VAR}` and `{{ secrets.X }}`."""

    def __init__(self, options: OptionsT, reading: Reading) -> None:
        self.options = options
        self.reading = reading

    @abstractmethod
    def read(self) -> Json:
        """Runs on a thread, also in a preview, so it may block and must change nothing. Raises a WfError.

        Rows that it yields are not all held in memory, and a trial may stop it early.
        """

    def cancel(self) -> None:
        """Called from another thread when nobody waits for `read` any more."""

    @classmethod
    def bind(cls, written: Written, rendered: dict[str, Json]) -> dict[str, Json]:
        """The options to use. Here a source with a query language keeps rendered values from becoming code."""
        return rendered

    @classmethod
    def problems(cls, options: Written, project: Path) -> list[str]:
        """Mistakes for `wf check` to report. It must not connect to anything."""
        return []

    @classmethod
    def columns(cls, options: Written, project: Path) -> list[str] | None:
        """The fields of the rows, if `wf check` can know them cheaply."""
        return None


def holds_template(value: Json) -> bool:
    return any("{{" in text or "{%" in text for text in texts_in(value))


def missing_driver(what: str, module: str, package: str, extra: str) -> list[str]:
    if find_spec(module):
        return []
    return [f'{what} needs a package that is not installed. Run `pip install {package}` (the "{extra}" extra of wf).']
