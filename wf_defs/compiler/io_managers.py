"""Where steps' outputs go: wf's IO manager, and a team's own beside it."""

from collections.abc import Collection, Sequence
from typing import Any

import dagster as dg

from wf_defs.compiler.assets import asset_key
from wf_defs.compiler.lineage import is_asset
from wf_defs.engine.plans.plan import Node
from wf_defs.engine.runs.run import Run
from wf_defs.engine.runs.storage import Storage, open_journal
from wf_defs.execution.executor import PlainFailure
from wf_defs.execution.outputs import as_data, latest_output, whole
from wf_defs.execution.partitions import partitions_definition
from wf_defs.spec.project import Project
from wf_resources.errors import StorageError, WfError, cause_of
from wf_resources.storage.artifacts import Artifact, Artifacts
from wf_resources.values import LongList, digest


class ArtifactIOManager(dg.IOManager):
    """Stores each step's output as a JSON artifact, and gives an asset's latest."""

    def __init__(self, project: Project, artifacts: Artifacts, replaced: Collection[str] = ()) -> None:
        self._project, self.artifacts, self._replaced = project, artifacts, replaced

    def handle_output(self, context: dg.OutputContext, obj: Any) -> None:
        # The op of a pipeline's assets hands over values that their steps have stored already.
        if isinstance(obj, Artifact) and obj.size is None:
            try:
                self.artifacts.save(obj)
            except StorageError as error:
                raise dg.Failure(str(error)) from None

    def load_input(self, context: dg.InputContext) -> Any:
        key = "/".join(context.asset_key.path)
        partitions: Sequence[str | None] = context.asset_partition_keys if context.has_asset_partitions else [None]
        try:
            with Storage(open_journal(self._project.root), self.artifacts) as storage:
                return whole(latest_output(self._project, storage, key, partitions, self._replaced))
        except WfError as error:
            raise PlainFailure(str(error)) from None


def pass_through(manager: dg.IOManager | None, run: Run, node: Node, artifact: Artifact) -> None:
    """Stores a new output by the team's IO manager, if any, and has later steps go on with what that gives back.

    The manager keeps an asset's latest value alone, so wf keeps each run's too, for `wf show` and resumes.
    """
    if not (manager and is_asset(node)) or run.options.is_rehearsal or run.progress[node.key].replayed:
        return
    key, partition = asset_key(run.plan, node.step_name), run.record.partition
    where: dict[str, Any] = {"asset_key": key}
    if partition:
        where.update(partition_key=partition, asset_partition_key_range=dg.PartitionKeyRange(partition, partition))
        where.update(asset_partitions_def=partitions_definition(run.plan.pipeline, open_ended=True))
    value, anything = whole(artifact.content), dg.PythonObjectDagsterType
    try:
        with (
            # Another run of the pipeline must not store its value between this one's storing and loading.
            run.storage.journal.locks.turn(digest([key.path, partition]), run.canceled),
            dg.build_output_context(
                key.to_python_identifier(), "result", run_id=run.id, dagster_type=anything(type(value)), **where
            ) as output,
        ):
            manager.handle_output(output, value)
            if isinstance(artifact.content, LongList):
                return
            with dg.build_input_context(upstream_output=output, dagster_type=output.dagster_type, **where) as wanted:
                loaded = as_data(manager.load_input(wanted))
    except Exception as error:
        cause = run.services.secrets.mask_text(cause_of(error))
        raise PlainFailure(f"The IO manager failed on {key.to_user_string()}: {cause}. Every answer is kept.") from None
    if loaded != value:
        artifact.content, artifact.size = run.services.secrets.mask(loaded), None
