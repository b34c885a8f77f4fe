"""What any step may say."""

import functools
import re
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
    alias: str | None = Field(None, alias="as", description="With `for_each`: a second name for the item.")
    where: Json = Field(None, description="With `for_each`: only items for which this holds are done.")
    key: Json = Field(None, description="With `for_each`: the field that names a row, such as id.")
    corrections: str | None = Field(None, description="A .jsonl file of the project that keeps the step's corrections.")
    concurrency: PositiveInt | None = None
    merge: bool | str = False
    overwrite: bool = False
    """Whether `merge: true` may replace a field that the row has."""
    tolerate: Annotated[int | str, BeforeValidator(_count_or_share)] = 0
    """A count, or a share such as `5%`."""
    fields: Json = None
    json_schema: Json = Field(None, alias="schema")
    """Once loaded, the JSON Schema itself, whether it came from `fields`, a file, inline or `save_to`'s store."""
    quoting: str = Field("text", description="The item's field in which each `quote` must occur.")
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


@functools.cache
def fields_by_key(model: type[Step]) -> dict[str, str]:
    """For each key of the file, the model's field."""
    return {field.alias or name: name for name, field in model.model_fields.items()}
