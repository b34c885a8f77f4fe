"""What the coordinator and the workers of a run have in common."""

from functools import partial
from importlib import metadata

from wf_defs.engine.runs.run import Run
from wf_defs.execution.cluster.definition import definition_of
from wf_resources.providers.shared_limits import SharedLimits
from wf_resources.storage.broker import Broker
from wf_resources.values import digest


def share_limits(run: Run, broker: Broker) -> None:
    for provider in run.services.providers.values():
        provider.make_limits = partial(SharedLimits, broker=broker, run_id=run.id)


def version(run: Run) -> str:
    """Names all that decides what the run's steps do. Comments and layout play no part."""
    return digest([metadata.version("dagster-wf"), definition_of(run.plan, run.services)])
