"""A step's work, in an op of its own or without one."""

import logging
from collections.abc import Iterator
from typing import Any

import dagster as dg

from wf_defs.compiler.io_managers import pass_through
from wf_defs.compiler.materializations import asset_events, output_metadata
from wf_defs.engine.plans.plan import Node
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
        yield from asset_events(session, node, work, None)
        raise PlainFailure(work.record.error or "It failed.")
    pass_through(io_manager, run, node, artifact)
    # Dagster hands the output to wf's IO manager before it resumes this function.
    yield dg.Output(artifact, RESULT, metadata=output_metadata(run, node, artifact))
    work.commit(artifact)
    yield from asset_events(session, node, work, artifact)


def do_without_op(session: Session, node: Node, log: logging.Logger, *, again: bool = False) -> list[AssetEvent]:
    """Returns what Dagster is yet to be told. If the step failed, its record says so.

    `again`: it is an output of the op that calls, so Dagster needs it in every leg, and hands it to the IO manager.
    """
    run = session.run
    work = StepWork(run, node, log, session.crew)
    if artifact := work.perform():
        pass_through(None if again else session.io_manager, run, node, artifact)
        if artifact.size is None:
            run.storage.artifacts.save(artifact)
        work.commit(artifact)
        if again and run.progress[node.key].replayed:
            artifact.content = run.steps.content(artifact.ref)
    return [] if work.record.status == "waiting" else list(asset_events(session, node, work, artifact, again=again))
