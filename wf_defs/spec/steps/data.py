"""Steps that read, write, scan and store data."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, ConfigDict, Field, PositiveInt

from wf_defs.spec.steps.base import Step
from wf_resources.settings import Settings
from wf_resources.sinks.options import TableOptions
from wf_resources.values import Json


class ReadOptions(Settings):
    """The commonest options of `read`. Each source has further ones."""

    model_config = ConfigDict(extra="allow")

    path: str | None = Field(None, description="A file, a folder or a glob.")
    pages: bool | str = Field(False, description="Give a row for each page of each file, images too.")
    only: Literal["new"] | str | None = Field(None, description="`new`: leave out what a successful run has read.")


def _shown_as(model: type[Settings]) -> BeforeValidator:
    return BeforeValidator(lambda value: value, json_schema_input_type=str | model)


class ReadStep(Step):
    kind = "read"

    read: Annotated[str | dict[str, Json], _shown_as(ReadOptions)] = Field(
        description="Read files, a database, a repository or an asset."
    )
    """A path, or the options of one of `wf_resources.sources.SOURCES`."""

    @property
    def options(self) -> dict[str, Json]:
        return {"path": self.read} if isinstance(self.read, str) else self.read

    @property
    def takes_only_new(self) -> bool:
        return "path" in self.options and bool(self.options.get("only"))


class WriteStep(Step):
    kind = "write"

    write: Annotated[str | dict[str, Json], _shown_as(TableOptions)] = Field(
        description="Write the input to this file, in the format of its extension, or to a table of a database."
    )


class MatchStep(Step):
    kind = "match"

    match: Literal["personal_data"] | dict[str, str] = Field(
        description="personal_data, or regular expressions by name."
    )


Operation = Literal["create", "upsert", "read", "update", "delete", "search"]


class StoreAction(Settings):
    name: str = Field("", description="One of `stores` in wf.yaml.")
    """Once loaded, never empty."""
    op: Operation = Field("read", description="What to do with the store.")
    key: Json = Field(None, description="The key of the record.")
    data: Json = Field(None, description="A record or a list of records. Default: the input.")
    where: Json = Field(None, description="Field values that records must have.")
    query: str | None = Field(None, description="Words to search for.")
    limit: PositiveInt | str | None = Field(None, description="The most records.")

    @property
    def writes(self) -> bool:
        return self.op not in ("read", "search")


class StoreStep(Step):
    kind = "store"

    store: StoreAction = Field(description="Read, change or search a store.")
