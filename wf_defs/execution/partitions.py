"""A pipeline's `partitions` in Dagster's terms."""

from collections.abc import Mapping
from typing import Any

import dagster as dg

from wf_defs.spec.pipeline import Pipeline
from wf_resources.errors import StepError


def partitions_definition(pipeline: Pipeline, *, open_ended: bool = False) -> dg.PartitionsDefinition[str] | None:
    """`open_ended`: with the period that is still going on."""
    if not (partitions := pipeline.partitions):
        return None
    if partitions.values:
        return dg.StaticPartitionsDefinition(partitions.values)
    start = partitions.start
    shared: dict[str, Any] = {"timezone": partitions.timezone, "end_offset": int(open_ended)}
    if partitions.hourly:
        return dg.HourlyPartitionsDefinition(start, **shared)
    if partitions.weekly:
        return dg.WeeklyPartitionsDefinition(start, day_offset=start.isoweekday() % 7, **shared)
    if partitions.monthly:
        return dg.MonthlyPartitionsDefinition(start, day_offset=start.day, **shared)
    return dg.DailyPartitionsDefinition(start, **shared)


def partitions_read(reader: Pipeline, partition: str, asset: str, theirs: dg.PartitionsDefinition[str]) -> list[str]:
    """Gives the asset's partitions that overlap with the reader's period, as Dagster's lineage does."""
    own = partitions_definition(reader, open_ended=True)
    if not (
        isinstance(own, dg.TimeWindowPartitionsDefinition) and isinstance(theirs, dg.TimeWindowPartitionsDefinition)
    ):
        return [partition]
    if own.timezone != theirs.timezone:
        raise StepError(f"The partitions of {asset} are in {theirs.timezone}. Give this pipeline's that `timezone`.")
    if own.cron_schedule == theirs.cron_schedule and own.fmt == theirs.fmt:
        return [partition]
    window = own.time_window_for_partition_key(partition)
    keys = theirs.get_partition_keys_in_time_window(window)
    windows = [theirs.time_window_for_partition_key(key) for key in keys]
    if not windows or windows[0].start > window.start:
        keys = [theirs.get_partition_key_for_timestamp(window.start.timestamp()), *keys]
    # Days from before the asset's first one do not exist, and nobody can fill them.
    if found := [key for key in keys if theirs.time_window_for_partition_key(key).start >= theirs.start]:
        return found
    raise StepError(f"The partitions of {asset} begin on {theirs.start:%Y-%m-%d}, after {partition}.")


class PartitionedJob(dg.JobDefinition):
    """Dagster's constructor takes partitions or a config mapping, and a pipeline's job needs both."""

    def __init__(self, pipeline: Pipeline, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._made_from = pipeline, arguments
        definition = partitions_definition(pipeline)
        assert definition and pipeline.partitions
        name = pipeline.partitions.input
        self._by_partition = dg.PartitionedConfig(
            definition, run_config_for_partition_key_fn=lambda key: {"inputs": {name: key}}
        )

    @property
    def partitioned_config(self) -> dg.PartitionedConfig[Any]:
        return self._by_partition

    def with_logger_defs(self, logger_defs: Mapping[str, dg.LoggerDefinition]) -> dg.JobDefinition:
        """Definitions with loggers make a copy of each job, which would be one without partitions."""
        pipeline, arguments = self._made_from
        return PartitionedJob(pipeline, **{**arguments, "logger_defs": logger_defs})
