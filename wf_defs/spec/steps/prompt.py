"""The step that asks a model or an agent."""

import re
from typing import Literal

from pydantic import Field, NonNegativeInt, PositiveInt

from wf_defs.spec.steps.base import Step, Texts
from wf_defs.spec.steps.learning import Cascade
from wf_resources.settings import Settings
from wf_resources.values import Json


class Example(Settings):
    prompt: str
    reply: Json


class ToolSource(Settings):
    mcp: str | None = Field(None, description="A server under `mcp` in wf.yaml.")
    only: Texts = Field(default_factory=list, description="The server's tools that are offered. Default: all.")
    store: str | None = Field(None, description="A store for the model to search.")
    limit: PositiveInt | None = Field(None, description="The most records that a search gives. Default: 5.")


class PromptStep(Step):
    kind = "prompt"

    prompt: str
    """Once loaded, the text itself, also where it came from a file."""
    agent: str = ""
    """Once loaded, never empty."""
    system: str | None = None
    examples: list[Example] = Field(default_factory=list)
    retries: NonNegativeInt = 2
    attach: Json = Field(None, description="Images and PDFs: a path, a row with `path` (and `page`), or a list.")
    access: Literal["read", "write"] = Field("write", description="With `read`, an agent cannot change its workspace.")
    tools: list[str | ToolSource] = Field(
        default_factory=list, description="What the model may call: module:function, {mcp: NAME} or {store: NAME}."
    )
    max_turns: PositiveInt = Field(10, description="The most model calls in one attempt with `tools`.")
    batch: bool = Field(
        False, description="Send the calls through the vendor's batch API: half the price, within a day."
    )
    cascade: Cascade | None = Field(
        None, description="Ask the model about some rows, and learn the rest from its answers, under a guarantee."
    )


def tool_name(source: str | ToolSource) -> str:
    """What the model calls a function, a store's search or a server's tool by, in the letters that vendors allow."""
    name = source.rpartition(":")[2] if isinstance(source, str) else f"search_{source.store}"
    return re.sub(r"[^A-Za-z0-9_-]", "_", name)[:64]
