"""The step that asks a model or an agent."""

import re
from typing import Annotated, Literal

from pydantic import Field, NonNegativeInt, PositiveInt, TypeAdapter, WrapValidator

from wf_defs.spec.steps.base import Step, Texts
from wf_defs.spec.steps.learning import CascadeSettings, Embedding
from wf_resources.settings import Settings
from wf_resources.values import Json

CORRECTIONS = "corrections"


class Example(Settings):
    prompt: str = Field(description="What the model might be asked.")
    reply: Json = Field(description="What the model should answer.")


class Nearest(Settings):
    """The rows of a list that are most like the item."""

    source: str | list[Json] = Field(alias="from", description="The rows, as a template. For examples, or corrections.")
    by: Texts = Field(min_length=1, description="The field that holds each row's text, or a list of fields.")
    limit: int = Field(10, gt=0, le=200, description="How many rows are offered. Default: 10.")
    like: str | None = Field(None, description="The item's text to compare. Default: its own `by` fields.")
    embedding: str | Embedding | None = Field(
        None, description="So that meaning counts too: a provider's name, a local model's, or {provider, model}."
    )


class NearestExamples(Nearest):
    limit: int = Field(5, gt=0, le=200, description="How many examples are shown. Default: 5.")
    reply: Json = Field(None, description="A template over `item`. Default: the row's fields that the shape names.")


_WRITTEN = TypeAdapter(list[Example])


def _examples(value: Json, _: object) -> list[Example] | NearestExamples:
    """As a union, a mistake in one form would be told in the terms of both."""
    return NearestExamples.model_validate(value) if isinstance(value, dict) else _WRITTEN.validate_python(value)


class ToolSource(Settings):
    mcp: str | None = Field(None, description="A server under `mcp` in wf.yaml.")
    only: Texts = Field(default_factory=list, description="The server's tools that are offered. Default: all.")
    store: str | None = Field(None, description="A store for the model to search.")
    limit: PositiveInt | None = Field(None, description="The most records that a search gives. Default: 5.")


class PromptStep(Step):
    kind = "prompt"

    prompt: str = Field(description="Ask a model: a template, or {file: PATH}.")
    """Once loaded, the text itself, also where it came from a file."""
    agent: str = Field("", description="An agent or a provider of wf.yaml.")
    """Once loaded, never empty."""
    system: str | None = Field(None, description="The system text.")
    examples: Annotated[list[Example] | NearestExamples, WrapValidator(_examples)] = Field(
        default_factory=list,
        description="Prompts and replies that go before the prompt, or {from, by} for the rows most like the item.",
    )
    choose: Nearest | None = Field(None, description="Offer the rows that are most like the item; gives one, or null.")
    retries: NonNegativeInt = Field(2, description="Further attempts after a bad reply, a failed command or a timeout.")
    attach: Json = Field(None, description="Images and PDFs: a path, a row with `path` (and `page`), or a list.")
    access: Literal["read", "write"] = Field("write", description="With `read`, an agent cannot change its workspace.")
    tools: list[str | ToolSource] = Field(
        default_factory=list, description="What the model may call: module:function, {mcp: NAME} or {store: NAME}."
    )
    max_turns: PositiveInt = Field(10, description="The most model calls in one attempt with `tools`.")
    batch: bool = Field(
        False, description="Send the calls through the vendor's batch API: half the price, within a day."
    )
    cascade: CascadeSettings | None = Field(
        None, description="Ask the model about some rows, and learn the rest from its answers, under a guarantee."
    )

    @property
    def nearest(self) -> Nearest | None:
        return self.choose or (self.examples if isinstance(self.examples, Nearest) else None)

    @property
    def written_examples(self) -> list[Example]:
        return self.examples if isinstance(self.examples, list) else []


def tool_name(source: str | ToolSource) -> str:
    """What the model calls a function, a store's search or a server's tool by, in the letters that vendors allow."""
    name = source.rpartition(":")[2] if isinstance(source, str) else f"search_{source.store}"
    return re.sub(r"[^A-Za-z0-9_-]", "_", name)[:64]
