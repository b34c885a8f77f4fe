"""A step's work, in an op of its own or without one."""

import logging
from collections.abc import Iterator
from typing import Any

import dagster as dg

from wf_defs.compiler.io_managers import pass_through
from wf_defs.compiler.materializations import asset_events, output_metadata
from wf_defs.engine.runs.plan import Node
from wf_defs.engine.runs.run import Run
from wf_defs.engine.steps.work import StepWork
from wf_defs.execution.executor import PlainFailure
from wf_defs.execution.session import AssetEvent, Session

RESULT = "result"


def do_in_op(session: Session, node: Node, log: logging.Logger) -> Iterator[Any]:
    run, io_manager = session.run, session.io_manager
    work = StepWork(run, node, log, session.crew)
    artifact = work.perform()
    if artifact is None and work.record.status == "waiting":
        return
    if artifact is None:
        yield from asset_events(run, node, work, None)
        raise PlainFailure(work.record.error or "It failed.")
    pass_through(io_manager, run, node, artifact)
    # Dagster hands the output to wf's IO manager before it resumes this function.
    yield dg.Output(artifact, RESULT, metadata=output_metadata(run, node, artifact))
    work.commit(artifact)
    yield from asset_events(run, node, work, artifact)


def do_without_op(run: Run, node: Node, log: logging.Logger, io_manager: dg.IOManager | None) -> list[AssetEvent]:
    """Returns what Dagster is yet to be told. If the step failed, its record says so."""
    work = StepWork(run, node, log)
    if artifact := work.perform():
        pass_through(io_manager, run, node, artifact)
        if artifact.size is None:
            run.storage.artifacts.save(artifact)
        work.commit(artifact)
    return [] if work.record.status == "waiting" else list(asset_events(run, node, work, artifact))
