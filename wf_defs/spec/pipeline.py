"""The models of a pipeline file."""

from collections.abc import Mapping
from typing import Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt

from wf_defs.spec.partitions import Partitions
from wf_defs.spec.steps import Operation, Step
from wf_resources.settings import Duration, Settings
from wf_resources.values import Json


class Input(Settings):
    type: Literal["string", "integer", "number", "boolean", "array", "object"] = Field(
        "string", description="Default: that of `default`."
    )
    default: Json = Field(None, description="Without one, the input is required.")
    description: str | None = Field(None, description="Shown in the result and the UI.")
    enum: list[Json] | None = Field(None, description="The allowed values.")

    @property
    def required(self) -> bool:
        return "default" not in self.model_fields_set


class BudgetSettings(Settings):
    usd: NonNegativeFloat | None = Field(None, description="The most US dollars. Providers need a price.")
    tokens: NonNegativeInt | None = Field(None, description="The most tokens.")
    calls: NonNegativeInt | None = Field(None, description="The most calls.")


class Trigger(Settings):
    inputs: dict[str, Json] = Field(default_factory=dict, description="The values that its runs are started with.")


class CronTrigger(Trigger):
    cron: str = Field(description="Start on this schedule: minute, hour, day, month, weekday.")
    timezone: str = Field("UTC", description="Such as Europe/Paris.")
    lookback: int = Field(0, ge=0, le=1000, description="A tick also fills so many partitions before its own.")


class FilesTrigger(Trigger):
    files: str = Field(description="Start for each new or changed file that matches this glob.")
    input: str | None = Field(None, description="The input that gets the file's path.")


class AfterTrigger(Trigger):
    after: str = Field(description="Start when a run of this pipeline ends.")
    status: Literal["succeeded", "failed"] = Field("succeeded", description="How that run must end.")


class Pipeline(Settings):
    name: str = Field("", description="Default: the file's name.")
    """Once loaded, never empty."""
    description: str | None = Field(None, description="Shown in the result and the UI.")
    contact: str | None = Field(None, description="Who to ask about it.")
    inputs: dict[str, Input] = Field(default_factory=dict, description="What a run is started with, by name.")
    env: dict[str, Json] = Field(default_factory=dict, description="Variables for commands and templates.")
    timeout: Duration | None = Field(None, description="For the whole run: seconds, or 30s, 10m, 2h.")
    budget: BudgetSettings | None = Field(None, description="No call starts once this is spent.")
    triggers: list[Trigger] = Field(default_factory=list, description="What starts runs: cron, files or after.")
    partitions: Partitions | None = Field(None, description="Makes the job and its assets partitioned, by one input.")
    tags: dict[str, Json] = Field(default_factory=dict, description="Dagster's tags for each of its runs.")
    pool: str | None = Field(None, description="The Dagster concurrency pool of its ops and assets.")
    steps: list[Step] = Field(description="What to do, in order.")
    output: Json = Field(None, description="The pipeline's output. Default: the last step's.")
    continue_on_error: bool = Field(False, description="Record a step's failure and go on.")
    retries: NonNegativeInt | None = Field(None, description="The default for its steps.")
    agent: str | None = Field(None, description="The default agent or provider of its steps.")
    store: str | None = Field(None, description="The default store of store steps and store_data.")
    operation: Operation | None = Field(None, description="The default `op` of store steps.")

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
