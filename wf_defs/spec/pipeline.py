"""The models of a pipeline file."""

from collections.abc import Mapping
from typing import Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt

from wf_defs.spec.partitions import Partitions
from wf_defs.spec.steps import Operation, Step
from wf_resources.settings import Duration, Settings
from wf_resources.values import Json


class Input(Settings):
    type: Literal["string", "integer", "number", "boolean", "array", "object"] = "string"
    default: Json = None
    description: str | None = None
    enum: list[Json] | None = None

    @property
    def required(self) -> bool:
        return "default" not in self.model_fields_set


class Budget(Settings):
    usd: NonNegativeFloat | None = None
    tokens: NonNegativeInt | None = None
    calls: NonNegativeInt | None = None


class Trigger(Settings):
    inputs: dict[str, Json] = Field(default_factory=dict)


class CronTrigger(Trigger):
    cron: str
    timezone: str = "UTC"
    lookback: int = Field(0, ge=0, le=1000, description="A tick also fills so many partitions before its own.")


class FilesTrigger(Trigger):
    files: str
    input: str | None = None


class AfterTrigger(Trigger):
    after: str
    status: Literal["succeeded", "failed"] = "succeeded"


class Pipeline(Settings):
    name: str = ""
    """Once loaded, never empty."""
    description: str | None = None
    contact: str | None = None
    inputs: dict[str, Input] = Field(default_factory=dict)
    env: dict[str, Json] = Field(default_factory=dict)
    timeout: Duration | None = None
    budget: Budget | None = None
    triggers: list[Trigger] = Field(default_factory=list)
    partitions: Partitions | None = Field(None, description="Makes the job and its assets partitioned, by one input.")
    tags: dict[str, Json] = Field(default_factory=dict, description="Dagster's tags for each of its runs.")
    pool: str | None = Field(None, description="The Dagster concurrency pool of its ops and assets.")
    steps: list[Step]
    output: Json = None
    continue_on_error: bool = False
    retries: NonNegativeInt | None = None
    agent: str | None = None
    store: str | None = None
    operation: Operation | None = None

    @property
    def job_name(self) -> str:
        return job_name(self.name)


def partition_of(pipeline: Pipeline, inputs: Mapping[str, Json]) -> str | None:
    if not pipeline.partitions or (name := pipeline.partitions.input) not in pipeline.inputs:
        return None
    key: str | None = inputs.get(name, pipeline.inputs[name].default)
    return key


def job_name(name: str) -> str:
    return name.replace("-", "_")
