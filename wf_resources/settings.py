"""The base of every model that users write in YAML."""

import math
import re
from typing import Annotated

from pydantic import BaseModel, BeforeValidator, ConfigDict

_DURATION = re.compile(r"(\d+(?:\.\d+)?)\s*(ms|s|m|h|d)?")
_SECONDS = {"ms": 0.001, "s": 1, None: 1, "m": 60, "h": 3600, "d": 86400}


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True, use_attribute_docstrings=False)


def seconds(duration: object) -> float:
    """Reads a number of seconds, or `500ms`, `30s`, `10m`, `2h`, `7d`."""
    length = 0.0
    if isinstance(duration, str) and (found := _DURATION.fullmatch(duration.strip().lower())):
        length = float(found[1]) * _SECONDS[found[2]]
    elif isinstance(duration, int | float) and not isinstance(duration, bool):
        length = float(duration)
    if not 0 < length < math.inf:
        raise ValueError(f"{duration!r} is not a duration. Write seconds above zero, or 500ms, 30s, 10m or 2h")
    return length


Duration = Annotated[float, BeforeValidator(seconds, json_schema_input_type=float | str)]


def _words(command: object) -> object:
    import shlex

    if isinstance(command, list):
        return [str(word) if type(word) in (int, float) else word for word in command]
    return shlex.split(command) if isinstance(command, str) else command


Arguments = Annotated[list[str], BeforeValidator(_words, json_schema_input_type=list[str | float] | str)]
