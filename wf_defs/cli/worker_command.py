"""`wf worker`."""

import contextlib
import sys

import click

from wf_defs.cli.running import open_project
from wf_defs.engine.runs.storage import open_storage, storage_setting
from wf_resources.errors import UsageError


@click.command("worker")
@click.option("--slots", type=click.IntRange(1), default=4, show_default=True, help="How many steps it does at once.")
def command(slots: int) -> None:
    """Do steps of this project's runs, whichever machine started them."""
    root = open_project().root
    url = storage_setting(root, "queue")
    if not url:
        raise UsageError(
            "A worker needs a queue. Add `storage: {database: postgresql://…, queue: redis://…}` to wf.yaml."
        )
    from wf_resources.storage.broker import Broker

    with open_storage(root), contextlib.closing(Broker(url)) as broker:
        broker.command("PING")
        from wf_defs.execution.cluster.worker import Worker
        from wf_defs.execution.instance import open_instance

        with open_instance(root) as instance:
            sys.exit(Worker(root, broker, instance).serve(slots))
