"""The values of assets: wf's own from the journal, and a team's by their IO managers."""

import dataclasses
import gc
from collections.abc import Callable, Collection, Sequence
from datetime import date
from decimal import Decimal
from typing import Any

import dagster as dg
from pydantic import BaseModel

from wf_defs.engine.plans.plan import Plan
from wf_defs.engine.runs.options import Options
from wf_defs.engine.runs.storage import Storage
from wf_defs.execution.partitions import partitions_definition, partitions_read
from wf_defs.spec.asset_reads import asset_reads, step_of
from wf_defs.spec.pipeline import Pipeline, partition_of
from wf_defs.spec.project import Project
from wf_resources.errors import StepError, UsageError, cause_of
from wf_resources.frames import frame_rows, is_frame
from wf_resources.journal.records import RunRecord, StepRecord
from wf_resources.sources.plain import plain
from wf_resources.values import Json, LongList

FindAsset = Callable[[dg.AssetKey], dg.AssetsDefinition | None]

_RUNS_COMPARED = 20


def last_made(
    project: Project,
    storage: Storage,
    pipeline: str,
    steps: Collection[str],
    partitions: Collection[str | None],
    replaced: Collection[str],
) -> dict[str | None, tuple[RunRecord, StepRecord]]:
    """Finds for each partition the real run that last made one of these steps, and replaced no other providers.

    None stands for any partition.
    """
    draft, journal = project.draft(pipeline), storage.journal
    found: dict[str | None, list[tuple[RunRecord, StepRecord]]] = {each: [] for each in partitions}
    # A run that began earlier may have been resumed since, so the newest run need not have the newest output.
    for line in journal.runs(pipeline):
        run = journal.run(line["run_id"])
        options = Options(**run.options)
        made = found.get(None if None in found or not draft else partition_of(draft.pipeline, options.inputs))
        if made is None or len(made) == _RUNS_COMPARED or options.is_rehearsal or set(run.replaced) - set(replaced):
            continue
        # One that a selection took from an earlier run has no `made_during`.
        records = (each for each in journal.steps(run.id).values() if each.name in steps and each.artifact)
        if record := max((each for each in records if each.made_during), key=_ended, default=None):
            made.append((run, record))
        if all(len(each) == _RUNS_COMPARED for each in found.values()):
            break
    return {key: max(made, key=lambda each: _ended(each[1])) for key, made in found.items() if made}


def _ended(record: StepRecord) -> float:
    return record.made_during[1] if record.made_during else 0


def latest_output(
    project: Project, storage: Storage, key: str, partitions: Sequence[str | None], replaced: Collection[str]
) -> Json:
    """Several partitions come as a mapping by their keys, as from Dagster's own IO managers."""
    name, step = step_of(key)
    made = last_made(project, storage, name, [step], partitions, replaced)
    if missing := [each for each in partitions if each not in made]:
        more = f" and {len(missing) - 1:,} more" * (len(missing) > 1)
        which = f" for the partition {missing[0]}{more}" if missing[0] else ""
        raise StepError(f'The asset {key} has no output{which} yet. Materialize it, or run "{name}".')
    values = {each: storage.artifacts.load(ref) for each in partitions if (ref := made[each][1].artifact)}
    return values[partitions[0]] if len(values) == 1 else {each: whole(value) for each, value in values.items()}


def whole(value: Json) -> Json:
    """Reads a long list into memory for code that is not wf's, and expects a list."""
    return list(value) if isinstance(value, LongList) else value


def as_data(value: Any) -> Json:
    """What an IO manager gave, as JSON. Raises TypeError for an object that would only turn into its name."""
    if isinstance(value, dict):
        return {str(plain(key)): as_data(part) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return [as_data(part) for part in value]
    if value is None or isinstance(value, str | int | float | date | Decimal | bytes):
        # pandas marks a missing time by a date that does not equal itself.
        return plain(value) if value == value else None
    if isinstance(value, BaseModel):
        return value.model_dump(mode="json")
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return as_data(dataclasses.asdict(value))
    if is_frame(value):
        return frame_rows(value)
    if hasattr(type(value), "tolist"):
        return as_data(value.tolist())
    if not any("__str__" in vars(kind) for kind in type(value).__mro__[:-1]):
        raise TypeError(f"it holds a {type(value).__name__}, and wf takes JSON data or a data frame")
    return plain(value)


@dataclasses.dataclass
class AssetReader:
    """Gives `read: {asset: KEY}` its value."""

    project: Project
    storage: Storage
    instance: dg.DagsterInstance
    find: FindAsset
    reader: Pipeline | None = None
    partition: str | None = None
    replaced: Collection[str] = ()

    def check(self, plan: Plan) -> None:
        """Raises UsageError if a step that is sure to run reads an asset that nothing here defines."""
        sure = [node for node in plan.nodes.values() if all(each.step.condition is None for each in node.with_blocks())]
        for _, key in asset_reads([node.step for node in sure if node.step.kind == "read"]):
            if not self._pipeline(key):
                self._definition(key)

    def __call__(self, key: str) -> Json:
        if pipeline := self._pipeline(key):
            partitions = self._partitions(key, partitions_definition(pipeline, open_ended=True))
            return latest_output(self.project, self.storage, key, partitions, self.replaced)
        definition, asset = self._definition(key), dg.AssetKey(key.split("/"))
        partitions = self._partitions(key, definition.specs_by_key[asset].partitions_def)
        try:
            with dg.AssetValueLoader({asset: definition}, self.instance) as loader:
                values = {each: as_data(loader.load_asset_value(asset, partition_key=each)) for each in partitions}
            return values[partitions[0]] if len(values) == 1 else values
        except Exception as error:
            cause = cause_of(error)
        # Dagster leaves a context open when a load fails, and only the thread that made it can close it quietly.
        gc.collect()
        raise StepError(f"The asset {key} cannot be loaded: {cause}. Has it been materialized?")

    def _partitions(self, key: str, theirs: dg.PartitionsDefinition[str] | None) -> Sequence[str | None]:
        return (
            partitions_read(self.reader, self.partition, key, theirs)
            if self.reader and self.partition and theirs
            else [None]
        )

    def _pipeline(self, key: str) -> Pipeline | None:
        name, step = step_of(key)
        draft = self.project.draft(name)
        return draft.pipeline if step and draft and draft.pipeline.name == name else None

    def _definition(self, key: str) -> dg.AssetsDefinition:
        asset = dg.AssetKey(key.split("/"))
        definition = self.find(asset)
        if definition is None or definition.specs_by_key[asset].metadata.get("dagster/auto_created_stub_asset"):
            raise UsageError(
                f'There is no asset "{key}" here. For one of your own, launch this pipeline with Dagster, from the '
                "definitions that hold both."
            )
        if definition.specs_by_key[asset].partitions_def and self.partition is None:
            raise UsageError(f'The asset "{key}" has partitions. Give this pipeline the same `partitions`.')
        return definition
