"""The step that says how many answers are right."""

import re
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from wf_defs.spec.steps.base import Step, Texts
from wf_resources.settings import Settings
from wf_resources.values import Json


def _tolerance(value: Json) -> Json:
    for each in value.values() if isinstance(value, dict) else [value]:
        is_share = isinstance(each, str) and re.fullmatch(r"\d+(\.\d+)? ?%", each)
        if not (is_share or (type(each) in (int, float) and each >= 0)):
            raise ValueError("write a number such as 0.01, a share such as 1%, or one of those for each `got` field")
    return value


class Scored(Settings):
    got: Texts = Field(min_length=1, description="The field of each row that holds the answer, or a list of fields.")
    want: Texts = Field(min_length=1, description="The field that holds the right answer, or one for each of `got`.")
    tolerance: Annotated[float | str | dict[str, float | str], BeforeValidator(_tolerance)] = Field(
        0.0, description="Numbers this close are equal: 0.01, 1%, or a mapping by `got` field."
    )
    blank: Literal["skip", "none"] | None = Field(
        None, description="A blank `want` is a row with no label (skip), or one whose right answer is null (none)."
    )
    any_order: bool = Field(False, description="Compare lists as sets.")

    @model_validator(mode="after")
    def _in_pairs(self) -> Self:
        if len(self.got) != len(self.want):
            raise ValueError("`got` and `want` must name as many fields as each other")
        if any(got.casefold() == want.casefold() for got, want in zip(self.got, self.want, strict=True)):
            raise ValueError("`got` and `want` name the same field, so every row would be right. Rename the answer's")
        for name in self.tolerance if isinstance(self.tolerance, dict) else ():
            if name not in self.got:
                raise ValueError(f'`tolerance` names "{name}", which is not among `got`: {", ".join(self.got)}')
        return self


class ScoreStep(Step):
    kind = "score"

    score: Scored = Field(description="Compare two fields of the input's rows: gives the accuracy and the confusions.")
