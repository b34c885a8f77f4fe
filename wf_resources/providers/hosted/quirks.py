"""What some servers and models refuse. Each wire knows what to send instead."""

import re
from dataclasses import dataclass

from wf_resources.providers.hosted.faults import Fault, Kind


@dataclass(frozen=True, eq=False)
class Quirk:
    name: str
    named_by: str
    """A pattern for the refused parameter, as the error's `param` or message gives it."""
    warning: str | None = None
    is_of_shape: bool = False
    """It may be due to one schema, so it is not kept for others. It is worth a try when the error names nothing."""
    dead_end: tuple[str, Kind] | None = None
    """A pattern for what is sent instead, and what it means if the server refuses that too."""


_FORMAT = r"response.?format|schema|json.(object|mode)|structured.output|grammar|(text|output_config)\.format"

# From gpt-5.4 on, in chat completions.
NO_REASONING = Quirk(
    "no reasoning",
    r"tools with reasoning",
    "takes no tools while it reasons, so it answers without reasoning. Give the provider `api: responses`.",
    dead_end=(r"reasoning|effort|\bnone\b", Kind.NEEDS_RESPONSES),
)
# DeepSeek and Kimi want their thinking back on each turn, also on one that had none. Groq and Mistral refuse it.
NO_THINKING_BACK = Quirk(
    "no reasoning_content",
    r"^(?=.*reasoning_content).*(unsupported|not (permitted|allowed|supported)|unknown|unrecogni[sz]ed|extra)",
)
EMPTY_THINKING = Quirk("empty reasoning_content", "reasoning_content")
# Gemini wants a signature even on a call that another model made.
UNSIGNED_CALLS = Quirk("unsigned calls", r"thought.?signature")
# DeepSeek, older OpenAI models and older vLLM have JSON mode, but take no schema.
JSON_OBJECT = Quirk(
    "json_object",
    _FORMAT,
    "refuses the step's shape as a schema, so it is asked for in the prompt. Replies are still checked against it.",
    is_of_shape=True,
)
# Some have no JSON mode either.
NO_FORMAT = Quirk("no response_format", _FORMAT, is_of_shape=True)
# OpenAI's reasoning models know only the new name, and many other servers only the old.
NEW_LIMIT_NAME = Quirk("max_completion_tokens", "max_tokens")
OLD_LIMIT_NAME = Quirk("max_tokens", "max_completion_tokens")
# Reasoning models sample at a temperature of their own.
NO_TEMPERATURE = Quirk(
    "no temperature",
    "temperature",
    "refuses the temperature, so it answers at its own. Remove the agent's temperature.",
)
# Gemma's chat template has no such role.
NO_SYSTEM_ROLE = Quirk("no system role", r"messages\[0\]\.role|system.(role|message|prompt)|developer instruction")
# Some servers that speak Anthropic's format have no cache.
NO_CACHE_MARKS = Quirk("no cache_control", "cache_control")

REFUSALS = (
    *(NO_REASONING, NO_THINKING_BACK, EMPTY_THINKING, UNSIGNED_CALLS, JSON_OBJECT, NO_FORMAT),
    *(NEW_LIMIT_NAME, OLD_LIMIT_NAME, NO_TEMPERATURE, NO_SYSTEM_ROLE, NO_CACHE_MARKS),
)
"""In the order in which an error is searched for them."""

SCHEMA_IN_PROMPT = Quirk(
    "schema in prompt", "", "does not keep to the schema that it is sent, so the prompt now states it too."
)
"""Learnt from replies: the server takes a schema, and ignores it."""


def named_in(fault: Fault, quirks: list[Quirk]) -> Quirk | None:
    for said in (f"{fault.param} {fault.message}" if "reasoning" in fault.param else fault.param, fault.message):
        for quirk in quirks:
            if re.search(quirk.named_by, said, re.IGNORECASE):
                return quirk
    return None
