"""What works on the meaning of rows' texts: a prompt's `cascade`, and the `group` step."""

import re
from typing import Annotated, Self

from pydantic import BeforeValidator, Field, PositiveInt, model_validator

from wf_defs.spec.steps.base import Step, Texts
from wf_resources.settings import Settings
from wf_resources.values import Json

_EMBEDDING = "A provider's name, a local model's, or {provider, model}. Default: the local embedding model."


def _share(value: Json) -> Json:
    if isinstance(value, str) and (found := re.fullmatch(r"(\d+(?:\.\d+)?) ?%", value)):
        value = float(found[1]) / 100
    if type(value) is not float or not 0.5 <= value < 1:
        raise ValueError("write a share from 50% to under 100%, such as 95%")
    return value


Share = Annotated[float, BeforeValidator(_share, json_schema_input_type=float | str)]


class Embedding(Settings):
    provider: str | None = Field(None, description="One of `providers`. Default: a local model.")
    model: str | None = Field(None, description="The model's name.")


class CascadeSettings(Settings):
    agree: Share = Field(description="The least share of rows that get the answer which the model would give.")
    confidence: Share = Field(0.95, description="How sure that is to hold. Default: 95%.")
    text: str | None = Field(None, description="What it learns from. Default: the part of the prompt that differs.")
    embedding: str | Embedding | None = Field(None, description=_EMBEDDING)


class Grouping(Settings):
    by: Texts = Field(min_length=1, description="The field that holds each row's text, or a list of fields.")
    similar: float | None = Field(None, gt=0, le=1, description="For near repeats: the least likeness, such as 0.9.")
    count: PositiveInt | None = Field(None, description="For themes: how many.")
    embedding: str | Embedding | None = Field(None, description=_EMBEDDING)

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if (self.similar is None) == (self.count is None):
            raise ValueError("give either `similar`, such as 0.9, for near repeats, or a `count` of themes")
        return self


class GroupStep(Step):
    kind = "group"

    group: Grouping = Field(description="Give each of the input's rows a `group` number, by the meaning of its text.")
