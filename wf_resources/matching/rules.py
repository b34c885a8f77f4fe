"""The user's own regular expressions."""

from __future__ import annotations

import math
import re
import time
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from wf_resources.errors import ItemError

if TYPE_CHECKING:
    import regex

Hit = tuple[int, int, str]
"""Start, end and rule."""

_SPARE_S = 2.0
_S_FOR_A_TEXT = 1e-4
_S_FOR_A_CHARACTER = 2e-6
_MOST_REPEATS = 100_000
_REPEAT = re.compile(r"(\)?)\{(\d{1,12})(?:,\d*)?\}")


def problems(rules: str | Mapping[str, str]) -> list[str]:
    """What `wf check` can tell. A pattern that is a template is checked when it has been rendered."""
    if isinstance(rules, str):
        return []
    found = [] if rules else ["`match` needs `personal_data`, or at least one RULE: REGEX."]
    for name, pattern in rules.items():
        try:
            if "{{" not in pattern and "{%" not in pattern:
                _compile(name, pattern)
        except ItemError as error:
            found.append(str(error))
    return found


class OwnRules:
    """Each rule earns time with each text, so a scan takes linear time or stops."""

    def __init__(self, patterns: Mapping[str, str]) -> None:
        self._patterns = {name: _compile(name, pattern) for name, pattern in patterns.items()}
        self._spare = dict.fromkeys(patterns, _SPARE_S)

    def __call__(self, text: str, column: str) -> Iterator[Hit]:
        earned = _S_FOR_A_TEXT + _S_FOR_A_CHARACTER * len(text)
        for name, pattern in self._patterns.items():
            allowed, started = self._spare[name] + earned, time.thread_time()
            try:
                # The library's clock counts all threads, so its timeout only stops a single runaway search.
                for found in pattern.finditer(text, timeout=_SPARE_S + earned):
                    if found.end() > found.start():
                        yield found.start(), found.end(), name
            except (TimeoutError, MemoryError):
                allowed = 0
            self._spare[name] = min(_SPARE_S, allowed - (time.thread_time() - started))
            if self._spare[name] <= 0:
                raise ItemError(
                    f'Rule "{name}" took too long, and was stopped at its time limit. '
                    "Avoid a repeat inside a repeat, such as (a+)+, and a leading .*"
                )


def _compile(name: str, pattern: str) -> regex.Pattern[str]:
    import regex

    if not pattern:
        raise ItemError(f'Rule "{name}" is empty.')
    if "\b" in pattern:
        raise ItemError(f'Rule "{name}" holds a backspace: YAML reads "\\b" so in double quotes. Use single quotes.')
    # The library writes out each repeat when it compiles, and those of groups may be nested.
    repeats = [(bool(group), int(count) or 1) for group, count in _REPEAT.findall(pattern)]
    longest = max((count for group, count in repeats if not group), default=1)
    if longest * math.prod(count for group, count in repeats if group) > _MOST_REPEATS:
        raise ItemError(f'The repeats of rule "{name}" multiply to more than {_MOST_REPEATS:,}, the limit.')
    try:
        return regex.compile(pattern, regex.MULTILINE)
    except (regex.error, RecursionError, OverflowError, ValueError) as error:
        raise ItemError(f'Rule "{name}" is not a valid regular expression: {error}.') from None
