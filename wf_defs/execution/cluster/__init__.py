"""Runs on many machines. The modules here need the `cluster` extra, and are imported only if wf.yaml names a queue.

The process that started a run leads it as ever, but hands its ops to workers (`coordinator`). A worker does the op
(`worker`), and shares out a large `for_each` among the other workers (`shards`). Both handovers are `handovers`.
"""

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING

from wf_defs.engine.runs.run import Run
from wf_defs.engine.runs.storage import storage_setting

if TYPE_CHECKING:
    from wf_defs.execution.cluster.coordinator import Coordinator


@contextlib.contextmanager
def coordinating(run: Run) -> Iterator["Coordinator | None"]:
    """Gives None if all steps run in this process, as in previews and trials, whose stores are local copies."""
    is_real = not run.options.is_rehearsal
    url = is_real and run.services.config.storage.queue and storage_setting(run.services.project, "queue")
    if not url:
        yield None
        return
    from wf_defs.execution.cluster.coordinator import Coordinator
    from wf_resources.storage.broker import Broker

    with contextlib.closing(Broker(url)) as broker, contextlib.closing(Coordinator(run, broker)) as coordinator:
        broker.command("PING")
        yield coordinator
