"""What an op tells Dagster of its step's work."""

import time
from collections.abc import Iterator

import dagster as dg

from wf_defs.compiler.assets import asset_key
from wf_defs.compiler.checks import check_evaluations, score_figures
from wf_defs.compiler.lineage import is_asset
from wf_defs.compiler.previews import preview, shortened
from wf_defs.compiler.versions import version_tags
from wf_defs.engine.plans.plan import Node
from wf_defs.engine.runs.run import Run
from wf_defs.engine.steps.work import StepWork
from wf_defs.execution.page_address import rows_url
from wf_defs.execution.session import AssetEvent, Session
from wf_defs.spec.steps import PromptStep
from wf_resources.journal.records import Usage
from wf_resources.storage.artifacts import Artifact
from wf_resources.values import Json, LongList

_COUNTS = ("calls", "reused", "tokens", "input_tokens", "output_tokens")


def asset_events(
    session: Session, node: Node, work: StepWork, artifact: Artifact | None, *, again: bool = False
) -> Iterator[AssetEvent]:
    """With no artifact, the step failed. Each event costs a write to Dagster's log, so a plain step has just one.

    `again`: also for an output that an earlier leg made.
    """
    run = session.run
    # A block's input is checked at its start.
    holder = node.block.end if node.block and node.role == "start" and artifact is None else node
    if not is_asset(holder) or run.options.is_rehearsal or (run.progress[node.key].replayed and not again):
        return
    key, partition = asset_key(run.plan, node.step_name), run.record.partition
    if artifact:
        path = dg.MetadataValue.path(run.storage.artifacts.uri(artifact.ref).removeprefix(f"{run.services.project}/"))
        metadata = {**_metadata(run, node, artifact), "artifact": path}
        yield dg.AssetMaterialization(
            key, metadata=metadata, partition=partition, tags=version_tags(session, node, artifact.ref["id"])
        )
    elif run.progress[node.key].usage.calls:
        metadata = _usage(run, node) | _link(run, node)
        yield dg.AssetObservation(key, "Paid for before the step stopped.", metadata, partition)
    yield from check_evaluations(run, node, work, key, artifact)


def output_metadata(run: Run, node: Node, artifact: Artifact) -> dict[str, Json] | None:
    """A preview or a trial leaves its asset as it was, so what it made shows in the run's own log."""
    if is_asset(node) and run.options.is_rehearsal and not run.progress[node.key].replayed:
        return _metadata(run, node, artifact)
    return None


def _metadata(run: Run, node: Node, artifact: Artifact) -> dict[str, Json]:
    record, progress, content = run.steps.record(node), run.progress[node.key], artifact.content
    # The link comes first, or the table would push it out of sight.
    metadata: dict[str, Json] = {**_link(run, node), "preview": preview(content), **score_figures(run, node, artifact)}
    if isinstance(content, list | LongList):
        metadata["dagster/row_count"] = len(content)
    if node.section.round:
        metadata["round"] = node.section.round
    if progress.total is not None:
        metadata["failed_items"] = progress.failed
    if isinstance(node.step, PromptStep):
        metadata.update(_exchange(run, node))
    if isinstance(node.step, PromptStep) or progress.usage.calls or progress.usage.reused:
        metadata.update(_usage(run, node))
    metadata["duration_s"] = round(time.time() - (record.started or 0), 3)
    return metadata


def _link(run: Run, node: Node) -> dict[str, Json]:
    if node.step.for_each is None:
        return {}
    return {"rows": dg.MetadataValue.url(rows_url(run.id, node.step_name, run.storage.journal.link_token))}


def _usage(run: Run, node: Node) -> dict[str, Json]:
    """Counts over the whole run, since what the step paid for before a resume went into this output too."""
    usage = run.progress[node.key].usage
    if run.record.leg > 1:
        usage = Usage()
        for key, (_, used) in run.storage.journal.attempts.totals(run.id).items():
            if key == node.key or key.startswith(f"{node.key}["):
                usage.add(used)
    metadata: dict[str, Json] = {name: getattr(usage, name) for name in _COUNTS}
    if usage.cost_usd is not None or usage.saved_usd is not None:
        metadata.update(cost_usd=_dollars(usage.cost_usd), saved_usd=_dollars(usage.saved_usd))
    return metadata | ({"unpriced_calls": usage.unpriced_calls} if usage.unpriced_calls else {})


def _exchange(run: Run, node: Node) -> dict[str, str]:
    """The last attempt's prompt and reply; in a `for_each`, the first item's."""
    item, prefix = (None, "") if node.step.for_each is None else (0, "first_item_")
    attempts = list(run.storage.journal.attempts.read(run.id, node.key, item))
    return {
        prefix + name: shortened(last[name]) for last in attempts[-1:] for name in ("prompt", "reply") if last[name]
    }


def _dollars(amount: float | None) -> float:
    return round(float(amount or 0), 8)
