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


def _expression(value: Json) -> Json:
    if isinstance(value, dict):
        raise ValueError('write an expression, such as item.language == "en". To pick records, put it under `store`')
    return value


_Where = Annotated[Expression | None, BeforeValidator(_expression)]
Texts = Annotated[list[str], BeforeValidator(_listed, json_schema_input_type=list[str] | str)]
"""A list, for which a single text may stand."""


class Step(Settings):
    """What any step may say. A subclass adds the key that names its kind."""

    kind: ClassVar[str] = ""
    """It stays empty for a step that could not be loaded."""

    id: str = Field(description="Letters, digits and _. Unique in the file.")
    name: str | None = Field(None, description="A title to show in place of the id.")
    description: str | None = Field(None, description="Shown in the result and the UI.")
    contact: str | None = Field(None, description="Who to ask about it.")
    metadata: dict[str, Json] = Field(default_factory=dict, description="Carried into the result and the UI.")
    needs: Texts | None = Field(None, description="The steps to wait for. Default: the one above.")
    condition: Expression | None = Field(None, alias="if", description="The step is skipped unless this holds.")
    input: Json = Field(
        "previous_step", description="previous_step, pipeline_input, store_data, step_prompt, or a value."
    )
    for_each: str | list[Json] | None = Field(None, description="Run for each item of this list or expression.")
    alias: str | None = Field(None, alias="as", description="With `for_each`: a second name for the item.")
    where: _Where = Field(None, description="With `for_each`: only items for which this holds are done.")
    key: str | None = Field(None, description="With `for_each`: the field that names a row, such as id.")
    corrections: str | None = Field(None, description="A .jsonl file of the project that keeps the step's corrections.")
    concurrency: PositiveInt | None = Field(None, description="How many items run at once.")
    merge: bool | str = Field(False, description="true lays each output over its item; a name puts it in that field.")
    overwrite: bool = Field(False, description="Whether `merge: true` may replace a field that the row has.")
    tolerate: Annotated[int | str, BeforeValidator(_count_or_share)] = Field(
        0, description="How many items may fail: a count, or 5%."
    )
    fields: Json = Field(None, description="The shape, such as {title: string, mood: [good, bad]}.")
    json_schema: Json = Field(None, alias="schema", description="The shape: a JSON Schema, or its file.")
    """Once loaded, the JSON Schema itself, whether it came from `fields`, a file, inline or `save_to`'s store."""
    quoting: str = Field("text", description="The item's field in which each `quote` must occur.")
    input_schema: Json = Field(None, description="A JSON Schema for the input, or its file.")
    parse: Literal["text", "json", "envelope"] | None = Field(None, description="How to read the reply.")
    expect: Texts = Field(default_factory=list, description="Expressions that must hold for `output`.")
    retries: NonNegativeInt = Field(0, description="Further attempts after a bad reply, a failed command or a timeout.")
    timeout: Duration | None = Field(None, description="Seconds, or 500ms, 30s, 10m, 2h.")
    continue_on_error: bool = Field(False, description="Record a failure and go on.")
    always: bool = Field(False, description="Run even after a failure or a timeout.")
    variable: str | None = Field(None, alias="set", description="Also send the output to vars.NAME.")
    save_to: str | None = Field(None, description="Upsert the output into this store.")
    save_output: bool = Field(True, description="Whether the output is kept after a run that succeeds.")
    reuse: bool = Field(True, description="Whether an answer from an earlier run may be used.")
    env: dict[str, Json] = Field(default_factory=dict, description="Variables for commands and templates.")
    workspace: str = Field("run", description="run, agent, item, or a shared workspace.")
    sandbox: bool | None = Field(None, description="Whether the command is confined to its workspace.")
    files: dict[str, str] = Field(default_factory=dict, description="The files that it must leave, by name.")


@functools.cache
def fields_by_key(model: type[Step]) -> dict[str, str]:
    """For each key of the file, the model's field."""
    return {field.alias or name: name for name, field in model.model_fields.items()}
