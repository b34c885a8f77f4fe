"""The limits on one value, which keep a slip in a template from filling the memory."""

from wf_resources.errors import TemplateError

MAX_CHARACTERS = 300_000_000
MAX_COUNT = 1_000_000
MAX_DIGITS = 1000

ELEMENT_WEIGHT = 8
"""An element of a list counts as so many characters."""


def check_size(characters: int) -> None:
    if characters > MAX_CHARACTERS:
        raise TemplateError(f"it makes a value of more than {MAX_CHARACTERS:,} characters, the limit.")


def check_counts(*values: object) -> None:
    """Of a range's length, and of the arguments that say how wide or how many."""
    if any(isinstance(value, int) and value > MAX_COUNT for value in values):
        raise TemplateError(f"it asks for a range, a width or a count of more than {MAX_COUNT:,}, the limit.")


def check_digits(digits: float) -> None:
    if abs(digits) > MAX_DIGITS:
        raise TemplateError(f"it makes a number of more than {MAX_DIGITS:,} digits, the limit.")
