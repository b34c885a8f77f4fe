"""Drives the engine as wf's executor does, but with no Dagster run, which takes most of a small pipeline's time."""

import contextlib
import logging
import uuid
from copy import deepcopy
from dataclasses import replace

from wf_defs.engine.runs.leg import Leg
from wf_defs.engine.runs.options import Options
from wf_defs.engine.runs.preflight import check_environment
from wf_defs.engine.runs.result import Result
from wf_defs.engine.runs.resuming import apply_resume, check_resume, first_leg, kept_inputs, next_leg
from wf_defs.engine.runs.run import Run
from wf_defs.engine.runs.storage import open_storage
from wf_defs.engine.steps.work import StepWork
from wf_defs.execution.admission import admit, needed_part, planned
from wf_defs.execution.driver import Driver
from wf_defs.execution.selection import named_nodes, select
from wf_defs.spec.inputs import resolve_inputs
from wf_defs.spec.project import load_project
from wf_defs.steps.base import Services
from wf_defs.steps.data.store import open_stores
from wf_resources.providers import PROVIDERS
from wf_resources.secrets.masked_output import masked_output
from wf_resources.workspace.guard import Guard


def start(root, name, options):
    project, plan = planned(load_project(root), name, options)
    secrets = project.secrets()
    admit(project, plan, options, secrets)
    record = first_leg(plan, replace(options, inputs=secrets.mask(options.inputs)), str(uuid.uuid4()))
    with open_storage(root) as storage:
        return _lead(project, plan, secrets, storage, record, lambda _: None)


def resume(root, request):
    with open_storage(root) as storage:
        before = storage.journal.find_run(request.run, previews=False)
        project, plan = planned(load_project(root), before.pipeline, Options(**before.options))
        check_resume(storage.journal, plan, before, request)
        options, secrets = replace(Options(**before.options), inputs=kept_inputs(plan, before)), project.secrets()
        resolve_inputs(plan.pipeline, options.inputs)
        check_environment(project, needed_part(project, plan, options), secrets)
        record = next_leg(plan, deepcopy(before), str(uuid.uuid4()))
        return _lead(project, plan, secrets, storage, record, lambda run: apply_resume(run, before, request))


def _lead(project, plan, secrets, storage, record, opened):
    root, config, journal = project.root, project.config, storage.journal
    providers = {name: PROVIDERS[each.type](name, each, secrets, root) for name, each in config.providers.items()}
    guard = Guard(root, {name: (each.path, each.access) for name, each in config.workspaces.items()})
    services = Services(root, config, secrets, providers, guard, open_stores(root, config, secrets))
    record.outline = secrets.mask(record.outline)
    with journal.locks.holding(record.id), contextlib.closing(Run(plan, services, storage, record)) as run:
        opened(run)
        journal.begin_leg(record)
        leg, only = Leg(run), run.options.only
        with masked_output(secrets):
            list(Driver(leg, _NoOps(run), select(run, named_nodes(plan, only), None) if only else None).events())
            leg.finish()
    return Result(storage, journal.run(record.id)).as_dict()


class _NoOps:
    def __init__(self, run):
        self._run = run

    def includes(self, node):
        return False

    def interrupted(self):
        return False

    def prepare(self, node):
        def do():
            work = StepWork(self._run, node, logging.getLogger("wf.plain"))
            if artifact := work.perform():
                if artifact.size is None:
                    self._run.storage.artifacts.save(artifact)
                work.commit(artifact)
            return ()

        return do
