"""Tells what a spreadsheet does to a CSV file's cells by itself from what a person has typed."""

import re
from collections import Counter
from datetime import date, timedelta
from decimal import Decimal

from wf_resources.numerals import is_code, readings

_LONGEST = 40
DIGITS_SHOWN = 9
"""Excel saves a longer number as it shows it, which is rounded."""
_MONTHS = ["january", "february", "march", "april", "may", "june", "july", "august", "september", "october"]
_MONTHS += ["november", "december"]
_DAY_ZERO, _LAST_DAY = date(1899, 12, 30), 2_958_466
_PART = re.compile(r"\d+|[^\W\d_]+")
_ISO = re.compile(r"\d{4}-\d\d-\d\d")


def may_be_respelt(text: str) -> bool:
    return len(text) <= _LONGEST and (any(map(str.isdecimal, text)) or text.lower() in ("true", "false"))


def is_respelt(written: str, saved: str) -> bool:
    """Whether `saved` is another text that a spreadsheet may make of `written`."""
    if saved == written or not (may_be_respelt(written) and may_be_respelt(saved)):
        return False
    if saved in ("TRUE", "FALSE"):
        return written.upper() == saved and written != written.lower()
    before, after = (set(readings(text.removesuffix("%")).values()) for text in (written, saved))
    if _ISO.match(written) and len(after) == 1 and "e" not in saved.lower():
        # In a cell with no format, a date is its number of days.
        return 0 < (days := int(min(after))) < _LAST_DAY and written[:10] == str(_DAY_ZERO + timedelta(days))
    if before and after:
        return not is_code(saved) and any(
            _is_shown_as(old, new, "e" in saved.lower()) for old in before for new in after
        )
    return not after and _is_same_moment(written, saved)


def _is_shown_as(old: Decimal, new: Decimal, has_exponent: bool) -> bool:
    _, digits, exponent = new.as_tuple()
    is_rounded = has_exponent or (int(exponent) < 0 and max(len(digits), -int(exponent)) >= DIGITS_SHOWN)
    return old == new or (is_rounded and abs(old - new) <= Decimal(10) ** int(exponent) / 2)


def _is_same_moment(written: str, saved: str) -> bool:
    old, new = _parts(written), _parts(saved)
    if old is None or new is None or len(_PART.findall(written)) < 2:
        return False
    if _ISO.match(written) and _ISO.match(saved):
        return old == new or (":" in saved and old[:-1] == new)
    if saved.count("/") == written.count("/") == 2 and not re.match(r"\d{4}", written):
        # It writes such a date in the order in which it read it.
        return old == new
    lost, added = Counter(old) - Counter(new), Counter(new) - Counter(old)
    # It drops seconds, and gives a day its year or a month its first day.
    has_seconds = written.count(":") > saved.count(":") > 0
    return (not lost or (has_seconds and list(lost.elements()) == old[-1:])) and added.total() <= (len(old) == 2)


def _parts(text: str) -> list[int] | None:
    """The numbers of a date or time that are not 0, with a year as its last two digits. None if it is neither."""
    numbers: list[int] = []
    for part in _PART.findall(text.lower()):
        month = next((n for n, name in enumerate(_MONTHS, 1) if len(part) > 2 and name.startswith(part)), None)
        if month or (part.isdecimal() and (len(part) <= 2 or (len(part) == 4 and part[:2] in ("19", "20")))):
            numbers.append(month or int(part) % 100)
        elif part not in ("t", "am", "pm"):
            return None
    return [number for number in numbers if number]
