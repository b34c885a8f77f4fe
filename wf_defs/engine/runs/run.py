"""A run, as one process holds it while steps work."""

import asyncio
import contextlib
import threading
import time
from functools import cached_property, partial

from wf_defs.engine.calls.budget import Budgets
from wf_defs.engine.calls.recorder import Recorder
from wf_defs.engine.calls.reuse import Uses
from wf_defs.engine.plans.plan import Node, Plan
from wf_defs.engine.runs.options import Options
from wf_defs.engine.runs.step_records import StoredRecords
from wf_defs.engine.runs.storage import Storage
from wf_defs.engine.steps.progress import Progress
from wf_defs.spec.inputs import resolve_inputs
from wf_defs.steps.base import Services
from wf_defs.steps.data.own_changes import OwnChanges
from wf_defs.steps.functions.loop import Loop
from wf_resources.journal.records import RunRecord
from wf_resources.workspace.checkouts import Checkouts

_CLOSING_S = 0.5


class Run:
    """All its state is in the journal, so any machine can make one from the run's record and do a step of it."""

    def __init__(self, plan: Plan, services: Services, storage: Storage, record: RunRecord) -> None:
        self.plan, self.services, self.storage, self.record = plan, services, storage, record
        self.id = record.id
        self.options = Options(**record.options)
        self.inputs = services.secrets.mask(resolve_inputs(plan.pipeline, self.options.inputs))
        self.steps = StoredRecords(storage, record)
        self.budgets = Budgets(plan, storage.journal, record.id, project=services.config.budget)
        self.recorder = Recorder(storage.journal, None if record.preview else record.pipeline)
        self.uses = Uses(partial(storage.journal.attempts.reused_in, record.id))
        self.progress: dict[str, Progress] = {}
        self.settled: list[Node] = []
        """The nodes whose outcome in the last leg stands, so that this one does not run them."""
        self.own_changes = OwnChanges(services.project, storage.journal, record.id)
        self.checkouts = Checkouts(services.project, record.id, services.secrets)
        self.is_shared = False
        """Whether other workers do its steps too."""
        self.canceled = threading.Event()
        self.loop = Loop("wf-run")
        if self.options.is_rehearsal:
            services.stores.rehearse(record.id)

    @property
    def deadline(self) -> float | None:
        timeout = self.plan.pipeline.timeout
        return timeout and self.record.leg_started + timeout - self.record.timeout_used_s

    @property
    def out_of_time(self) -> bool:
        return self.deadline is not None and time.time() >= self.deadline

    @cached_property
    def former_steps(self) -> list[str]:
        """The keys of the steps that an edit has renamed or removed."""
        return sorted(set(self.storage.journal.outcomes.steps(self.id)).difference(self.plan.every_key))

    def close(self) -> None:
        async def close_all() -> None:
            opened = [*self.services.providers.values(), *self.services.kept.values()]
            await asyncio.gather(*(each.close() for each in opened if hasattr(each, "close")), return_exceptions=True)

        self.services.stores.close()
        with contextlib.suppress(TimeoutError):
            self.loop.submit(close_all()).result(_CLOSING_S if self.canceled.is_set() else 10)
        self.loop.close()
