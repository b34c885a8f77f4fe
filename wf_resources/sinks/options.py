"""The options of writing to a database."""

from typing import Annotated

from pydantic import BeforeValidator, Field, ValidationInfo, field_validator

from wf_resources.settings import Settings
from wf_resources.sources.files.options import Patterns
from wf_resources.values import Json

Prune = bool | list[str] | dict[str, Json]


def _prune(value: Json) -> Json:
    value = [value] if isinstance(value, str) else value
    is_names = isinstance(value, list) and value and all(isinstance(name, str) for name in value)
    if not (isinstance(value, bool) or is_names or (isinstance(value, dict) and value)):
        raise ValueError("write true, a list of fields such as [invoice], or a mapping such as {day: 2026-01-31}")
    for field, given in value.items() if isinstance(value, dict) else ():
        if any(each in (None, "") for each in (given if isinstance(given, list) else [given])):
            raise ValueError(f'"{field}" has an empty value')
    return value


class TableOptions(Settings):
    sql: str = Field(description="The database: a sqlite:///, postgresql:// or mysql:// URL.")
    table: str = Field(min_length=1, description="The table, which is made if it is missing.")
    key: Annotated[Patterns, Field(description="The field, or fields, by which a row replaces an older one.")] = []  # noqa: RUF012
    prune: Annotated[Prune, BeforeValidator(_prune)] = Field(
        False,
        description="Remove the rows that this write no longer has: from the whole table, among those that share "
        "these fields' values with a written row, or among those with these values.",
    )

    @field_validator("prune")
    @classmethod
    def _has_key(cls, prune: Prune, info: ValidationInfo) -> Prune:
        if prune and info.data.get("key") == []:
            raise ValueError("it needs a `key`, by which the rows that stay are known")
        return prune
