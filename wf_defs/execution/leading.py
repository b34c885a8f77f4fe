"""The one way through a leg, for a pipeline's job and for the op of its assets, and the tags that tell of it."""

import contextlib
from collections.abc import Generator

import dagster as dg

from wf_defs.engine.runs.flow import Flow
from wf_defs.engine.runs.run import Run
from wf_defs.execution import tags
from wf_defs.execution.cluster import coordinating
from wf_defs.execution.driver import Driver, Ops
from wf_defs.execution.outputs import FindAsset
from wf_defs.execution.selection import named_nodes, select
from wf_defs.execution.session import Session
from wf_resources.errors import UsageError, WfError, cause_of
from wf_resources.journal.records import RunStatus, Usage
from wf_resources.secrets.masked_output import masked_output

_WORST_FIRST = ("failed", "timed_out", "interrupted", "canceled", "waiting", "succeeded", "running")
_ASSET_JOB = "__ASSET_JOB"


def lead(
    session: Session, dagster_run: dg.DagsterRun, ops: Ops, find: FindAsset, *, whole: bool = True
) -> Generator[dg.DagsterEvent, None, RunStatus]:
    """Raises WfError if the leg cannot begin, or be recorded. `whole`: no op was left out on purpose."""
    _tag(session, dagster_run, _not_inherited(session, dagster_run))
    try:
        with masked_output(session.services.secrets), session.lead(dagster_run, find, whole=whole) as leg:
            try:
                _tag(session, dagster_run, _what_it_is(session, dagster_run))
                selection, only = None, leg.run.options.only
                if only or session.is_selection:
                    nodes = session.plan.nodes.values()
                    selected = named_nodes(session.plan, only) if only else list(filter(ops.includes, nodes))
                    selection = select(leg.run, selected, dagster_run.parent_run_id)
                # Workers make their resources from wf.yaml.
                workers = contextlib.nullcontext() if session.has_replacements else coordinating(leg.run)
                with workers as session.coordinator:
                    yield from Driver(leg, ops, selection).events()
            except Exception as error:
                # Steps that still run must not spend on behalf of a run that is over.
                leg.abort(cause_of(error))
                leg.run.canceled.set()
            finally:
                status = leg.finish()
    except WfError as error:
        if session.launcher:
            session.launcher.error = error
        _tag(session, dagster_run, {tags.STATUS: "refused" if isinstance(error, UsageError) else "failed"})
        raise
    _tag(session, dagster_run, _how_it_ended(session, dagster_run, status) | _usage(session, dagster_run))
    return status


def causes(run: Run) -> str:
    """Explains a failure that no op of this Dagster run shows, such as that of a step which a selection needed."""
    failed = [f'Step "{node.step_name}" failed: {run.steps.record(node).error}' for node in Flow(run).failures()]
    return "\n".join(filter(None, [run.record.error, *failed])) or "The run timed out."


def _tag(session: Session, dagster_run: dg.DagsterRun, wanted: dict[str, str]) -> None:
    if wanted:
        session.instance.add_run_tags(dagster_run.run_id, wanted)


def _not_inherited(session: Session, dagster_run: dg.DagsterRun) -> dict[str, str]:
    """A re-execution begins with its parent's tags, and Dagster can change a tag but not remove it."""
    if not dagster_run.parent_run_id:
        return {}
    stale = {tags.STATUS: "running"} if tags.STATUS in dagster_run.tags else {}
    return stale | _usage(session, dagster_run)


def _what_it_is(session: Session, dagster_run: dg.DagsterRun) -> dict[str, str]:
    run, given = session.run, dagster_run.tags
    is_partial = run.options.is_partial or session.is_selection
    wanted = {name: value for name, value in tags.of_pipeline(run.plan.pipeline).items() if name not in given}
    wanted |= {tags.RUN: run.id, tags.PARTIAL: str(is_partial).lower()}
    # Dagster would refuse to re-execute a run that names both a range and a partition.
    if run.record.partition and not run.options.is_rehearsal and tags.RANGE_START not in given:
        wanted[tags.PARTITION] = run.record.partition
        # The job's Partitions tab finds its runs by these. A team's own job of assets has a tab of its own.
        if not is_partial and (not session.in_one_op or dagster_run.job_name.startswith(_ASSET_JOB)):
            wanted[tags.PARTITION_SET] = tags.partition_set(session.job)
            if not dagster_run.remote_job_origin:
                wanted[tags.REPOSITORY] = f"{tags.REPOSITORY_NAME}@{tags.LOCATION}"
    return {name: value for name, value in wanted.items() if given.get(name) != value}


def _how_it_ended(session: Session, dagster_run: dg.DagsterRun, status: RunStatus) -> dict[str, str]:
    """A Dagster run of assets may hold several pipelines, and several partitions of each. The worst one counts."""
    runs = session.storage.journal.runs_in(dagster_run.run_id)
    found: dict[str, str] = {tags.STATUS: min([status, *(run.status for run in runs)], key=_WORST_FIRST.index)}
    if session.in_one_op and not session.run.options.only:
        own = (run.status for run in runs if run.pipeline == session.run.record.pipeline)
        worst = min([status, *own], key=_WORST_FIRST.index)
        found.update([tags.whole_run(session.job, "failed" if worst == "timed_out" else worst, dagster_run.run_id)])
    return found


def _usage(session: Session, dagster_run: dg.DagsterRun) -> dict[str, str]:
    journal, usage = session.storage.journal, Usage()
    for run in journal.runs_in(dagster_run.run_id):
        for _, used in () if run.preview else journal.attempts.totals(run.id).values():
            usage.add(used)
    found = {}
    if usage.calls or usage.reused or tags.TOKENS in dagster_run.tags:
        found[tags.TOKENS] = str(usage.tokens)
    if usage.cost_usd is not None or tags.COST in dagster_run.tags:
        at_least = "at least " if usage.unpriced_calls else ""
        found[tags.COST] = f"{at_least}{usage.cost_usd or 0:.6f}".rstrip("0").rstrip(".")
    return found
