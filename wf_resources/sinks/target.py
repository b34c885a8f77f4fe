"""What a format's writer is given beside the value."""

from collections.abc import Callable
from typing import NamedTuple

from wf_resources.sinks.columns import Declared


class Target(NamedTuple):
    warn: Callable[[str], None]
    declared: Declared
    comes_back: bool = False
    """wf will read the file again, so each field stays in one column."""
    sheet: str = "Sheet1"
