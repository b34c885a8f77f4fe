"""A pipeline's `partitions`: Dagster's keys for the values of one input."""

import re
from datetime import date, datetime, timedelta
from typing import Annotated, Self

from pydantic import BeforeValidator, Field, model_validator

from wf_defs.spec.templating.data import choices
from wf_resources.errors import UsageError
from wf_resources.settings import Settings
from wf_resources.values import Json

_DAY, _HOUR = "%Y-%m-%d", "%Y-%m-%d-%H:%M"
_CADENCES = ("hourly", "daily", "weekly", "monthly")
_LAST_DAY_OF_EVERY_MONTH = 28
_MOST_AT_ONCE = 10_000
_LENGTHS = {"hourly": timedelta(hours=1), "daily": timedelta(days=1), "weekly": timedelta(weeks=1)}


def _start(value: Json) -> Json:
    text = re.sub(r"(?<=^.{10})[T ]", "-", str(value).strip())
    for form in (_DAY, _HOUR, f"{_HOUR}:%S"):
        try:
            return datetime.strptime(text, form).strftime(_HOUR).removesuffix("-00:00")
        except ValueError:
            continue
    raise ValueError("write the date on which the first partition begins, such as 2026-01-01")


def _text(value: Json) -> Json:
    return str(value) if type(value) is int or isinstance(value, date) else value


Start = Annotated[str, BeforeValidator(_start)]


class Partitions(Settings):
    input: str = Field(description="The input that gets the partition's key.")
    hourly: Start | None = Field(None, description="A partition for each hour from this date on: 2026-01-01-13:00.")
    daily: Start | None = Field(None, description="A partition for each day from this date on.")
    weekly: Start | None = Field(None, description="A partition for each week, beginning on this date's weekday.")
    monthly: Start | None = Field(None, description="A partition for each month, beginning on this date's day.")
    values: list[Annotated[str, BeforeValidator(_text)]] | None = Field(None, description="The partitions' keys.")
    timezone: str = Field("UTC", description="Where days begin and end.")

    @model_validator(mode="after")
    def _is_sound(self) -> Self:
        if sum(getattr(self, key) is not None for key in (*_CADENCES, "values")) != 1:
            raise ValueError(f"give exactly one of {', '.join(_CADENCES)} and values")
        if self.values is not None:
            if not self.values or len(set(self.values)) < len(self.values):
                raise ValueError("`values` must list at least one key, and none twice")
            if any(not key or re.search(r"\.\.\.|[\x00-\x1f]", key) for key in self.values):
                raise ValueError('a key cannot be empty, or hold "..." or a line break')
        elif self.start.minute or (self.start.hour and not self.hourly):
            raise ValueError(f"`{self.cadence}` partitions begin at {'a full hour' if self.hourly else 'midnight'}")
        elif self.monthly and self.start.day > _LAST_DAY_OF_EVERY_MONTH:
            raise ValueError(f"not every month has a day {self.start.day}")
        if self.timezone != "UTC" and (self.hourly or self.values):
            raise ValueError("`timezone` goes with daily, weekly and monthly")
        return self

    @property
    def cadence(self) -> str | None:
        return next((key for key in _CADENCES if getattr(self, key)), None)

    @property
    def start(self) -> datetime:
        written = getattr(self, self.cadence or "")
        return datetime.strptime(written, _HOUR if ":" in written else _DAY)

    def between(self, first: str, last: str) -> list[str]:
        """The keys from the first to the last. Raises UsageError if these are no such range."""
        if problem := self.key_problem(first) or self.key_problem(last):
            raise UsageError(f"The {problem}")
        if self.values:
            keys = self.values[self.values.index(first) : self.values.index(last) + 1]
        else:
            keys = [first] if first <= last else []
            while keys and keys[-1] < last:
                if len(keys) == _MOST_AT_ONCE:
                    raise UsageError(f"{first}..{last} has over {_MOST_AT_ONCE:,} partitions. Give a shorter range.")
                keys.append(self._shifted(keys[-1], 1))
        if not keys:
            raise UsageError(f"The partition {first} comes after {last}. Write {last}..{first}.")
        return keys

    def before(self, key: str, count: int) -> list[str]:
        """Up to so many periods before this one, the oldest first."""
        earlier = [] if self.key_problem(key) else [self._shifted(key, steps) for steps in range(-count, 0)]
        return [each for each in earlier if not self.key_problem(each)]

    def _shifted(self, key: str, steps: int) -> str:
        form = _HOUR if self.hourly else _DAY
        when = datetime.strptime(key, form)
        if self.monthly:
            years, month = divmod(when.month - 1 + steps, 12)
            return when.replace(when.year + years, month + 1).strftime(form)
        return (when + steps * _LENGTHS[self.cadence or ""]).strftime(form)

    def key_problem(self, key: Json) -> str | None:
        """A period that has not ended is allowed, although the UI lists it only once it has."""
        refusal = f'input "{self.input}" names a partition, and there is none "{key}".'
        if self.values is not None:
            return None if key in self.values else refusal + choices(str(key), self.values, "They are")
        form, start = _HOUR if self.hourly else _DAY, self.start
        try:
            when = datetime.strptime(str(key), form)
        except ValueError:
            when = datetime.min
        is_off = when.minute or (self.weekly and (when - start).days % 7) or (self.monthly and when.day != start.day)
        if when < start or is_off or when.strftime(form) != key:
            return f"{refusal} They are {self.cadence}, and the first is {start.strftime(form)}."
        return None
