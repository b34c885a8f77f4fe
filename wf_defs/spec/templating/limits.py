"""What one rendering may cost. The limits count work and not time, so a template fails everywhere or nowhere."""

from collections.abc import Mapping
from typing import Any

from wf_resources.errors import TemplateError

MAX_STEPS = 5_000_000
MAX_CHARACTERS = 300_000_000
MAX_PADDING = 20_000_000
MAX_RANGE = 1_000_000
MAX_DIGITS = 1000

_ELEMENT_WEIGHT = 8


class Meter:
    """Each charge comes before the work that it pays for."""

    _steps = _written = _padded = _counted = 0

    def work(self, steps: int) -> None:
        self._steps += steps
        if self._steps > MAX_STEPS:
            raise TemplateError(
                f"it takes more than {MAX_STEPS:,} steps, the limit. "
                "Use `join_on` or `groupby` in place of a loop in a loop, or split the work with `for_each`."
            )

    def read(self, value: Any) -> None:
        """Charges for one pass over a text or a list."""
        if isinstance(value, str):
            self.work(1 + len(value) // 1000)
        else:
            self.work(len(value) if isinstance(value, list | dict) else 1)

    def write(self, characters: int) -> None:
        self._written += characters
        check_size(self._written)

    def pad(self, characters: int) -> None:
        """Charges for what is made by repeating, not taken from the data."""
        self._padded += max(characters, 0)
        if self._padded > MAX_PADDING:
            raise TemplateError(f"it repeats or pads to more than {MAX_PADDING:,} characters, the limit.")

    def count(self, numbers: int) -> None:
        self._counted += numbers
        if self._counted > MAX_RANGE:
            raise TemplateError(f"its ranges hold more than {MAX_RANGE:,} numbers, the limit.")

    def weigh(self, value: Any) -> int:
        """About the length of the value as JSON. A part that occurs many times is walked once."""
        known: dict[int, int] = {}

        def weight(part: Any) -> int:
            if isinstance(part, str):
                return len(part)
            if not isinstance(part, list | tuple | dict):
                return 0
            if id(part) not in known:
                elements = part.values() if isinstance(part, Mapping) else part
                known[id(part)] = _ELEMENT_WEIGHT * len(part) + sum(map(weight, elements))
            return known[id(part)]

        total = weight(value)
        self.work(len(known))
        check_size(total)
        return total


def check_size(characters: int) -> None:
    if characters > MAX_CHARACTERS:
        raise TemplateError(f"it makes a value of more than {MAX_CHARACTERS:,} characters, the limit.")


def check_digits(digits: float) -> None:
    if abs(digits) > MAX_DIGITS:
        raise TemplateError(f"it makes a number of more than {MAX_DIGITS:,} digits, the limit.")
