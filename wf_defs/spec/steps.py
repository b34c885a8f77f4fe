"""The models of steps. Loading resolves files, shorthands and the pipeline's defaults, so a step stands alone."""

import re
from collections.abc import Iterator, Sequence
from typing import Annotated, ClassVar, Literal

from pydantic import BeforeValidator, Field, NonNegativeInt, PositiveInt

from wf_resources.settings import Duration, Settings
from wf_resources.values import Json

Expression = str | bool


def _listed(value: Json) -> Json:
    return [value] if isinstance(value, str) else value


def _count_or_share(value: Json) -> Json:
    if type(value) is int and value >= 0:
        return value
    if isinstance(value, str) and (share := re.fullmatch(r"(\d+(?:\.\d+)?) ?%", value)) and float(share[1]) <= 100:
        return f"{share[1]}%"
    raise ValueError("write a count of items, or a share such as 5%")


Texts = Annotated[list[str], BeforeValidator(_listed, json_schema_input_type=list[str] | str)]
"""A list, for which a single text may stand."""


class Step(Settings):
    """What any step may say. A subclass adds the key that names its kind."""

    kind: ClassVar[str]

    id: str
    name: str | None = None
    description: str | None = None
    contact: str | None = None
    metadata: dict[str, Json] = Field(default_factory=dict)
    needs: Texts | None = None
    condition: Expression | None = Field(None, alias="if")
    input: Json = "previous_step"
    for_each: str | list[Json] | None = None
    concurrency: PositiveInt | None = None
    merge: bool | str = False
    tolerate: Annotated[int | str, BeforeValidator(_count_or_share)] = 0
    """A count, or a share such as `5%`."""
    fields: Json = None
    json_schema: Json = Field(None, alias="schema")
    """Once loaded, the JSON Schema itself, whether it came from `fields`, a file, inline or `save_to`'s store."""
    input_schema: Json = None
    parse: Literal["text", "json", "envelope"] | None = None
    expect: Texts = Field(default_factory=list)
    retries: NonNegativeInt = 0
    timeout: Duration | None = None
    continue_on_error: bool = False
    always: bool = False
    variable: str | None = Field(None, alias="set")
    save_to: str | None = None
    save_output: bool = True
    reuse: bool = True
    env: dict[str, Json] = Field(default_factory=dict)
    workspace: str = "run"
    sandbox: bool | None = None
    files: dict[str, str] = Field(default_factory=dict)


class Example(Settings):
    prompt: str
    reply: Json


class PromptStep(Step):
    kind = "prompt"

    prompt: str
    """Once loaded, the text itself, also where it came from a file."""
    agent: str = ""
    """Once loaded, never empty."""
    system: str | None = None
    examples: list[Example] = Field(default_factory=list)
    retries: NonNegativeInt = 2


class TemplateStep(Step):
    kind = "template"

    template: Json


class PythonStep(Step):
    kind = "python"

    python: str
    arguments: dict[str, Json] | None = Field(None, alias="with")


class RunStep(Step):
    kind = "run"

    run: str | list[Json]
    agent: str | None = None
    """Whose workspace and grants the command uses."""


class ReadStep(Step):
    kind = "read"

    read: str | dict[str, Json]
    """A path, or the options of one of `wf_resources.sources.SOURCES`."""

    @property
    def options(self) -> dict[str, Json]:
        return {"path": self.read} if isinstance(self.read, str) else self.read


class WriteStep(Step):
    kind = "write"

    write: str


class MatchStep(Step):
    kind = "match"

    match: Literal["personal_data"] | dict[str, str]


Operation = Literal["create", "upsert", "read", "update", "delete", "search"]


class StoreAction(Settings):
    name: str = ""
    """Once loaded, never empty."""
    op: Operation = "read"
    key: Json = None
    data: Json = None
    where: Json = None
    query: str | None = None
    limit: PositiveInt | str | None = None

    @property
    def writes(self) -> bool:
        return self.op not in ("read", "search")


class StoreStep(Step):
    kind = "store"

    store: StoreAction


class Rounds(Settings):
    steps: list[Step]
    until: Expression
    max: PositiveInt


class RepeatStep(Step):
    kind = "repeat"

    repeat: Rounds


class ApproveStep(Step):
    kind = "approve"

    approve: str


class CallStep(Step):
    kind = "call"

    call: str
    arguments: dict[str, Json] = Field(default_factory=dict, alias="with")


BUILT_IN_KINDS: dict[str, type[Step]] = {model.kind: model for model in Step.__subclasses__()}


def all_steps(steps: Sequence[Step]) -> Iterator[Step]:
    """These steps and those in their rounds, in the file's order."""
    for step in steps:
        yield step
        if isinstance(step, RepeatStep):
            yield from all_steps(step.repeat.steps)
