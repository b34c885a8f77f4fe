"""The models of steps. Loading resolves files, shorthands and the pipeline's defaults, so a step stands alone."""

from typing import ClassVar, Literal

from pydantic import Field, NonNegativeInt, PositiveInt

from wf_resources.settings import Duration, Settings
from wf_resources.values import Json

Expression = str | bool


class Step(Settings):
    """What any step may say. A subclass adds the key that names its kind."""

    kind: ClassVar[str]

    id: str
    name: str | None = None
    description: str | None = None
    contact: str | None = None
    metadata: dict[str, Json] = Field(default_factory=dict)
    needs: list[str] | None = None
    condition: Expression | None = Field(None, alias="if")
    input: Json = "previous_step"
    for_each: str | list[Json] | None = None
    concurrency: PositiveInt | None = None
    merge: bool | str = False
    tolerate: NonNegativeInt | str = 0
    """A count, or a share such as `5%`."""
    fields: Json = None
    json_schema: Json = Field(None, alias="schema")
    """Once loaded, the JSON Schema itself, whether it came from `fields`, a file, inline or `save_to`'s store."""
    input_schema: Json = None
    parse: Literal["text", "json", "envelope"] | None = None
    expect: list[str] = Field(default_factory=list)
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
