"""Drops runs from the journal, the artifacts, the stores' receipts and Dagster's storage."""

import contextlib
import os
import re
import shutil
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import dagster as dg

from wf_defs.engine.runs.options import Options
from wf_defs.engine.runs.storage import Storage, open_storage
from wf_defs.execution import tags
from wf_defs.execution.instance import open_instance
from wf_defs.spec.project import Project, load_project
from wf_defs.steps.data.store import open_stores
from wf_resources.errors import StorageError, UsageError
from wf_resources.journal import Journal
from wf_resources.providers import attachments
from wf_resources.storage.state import FOLDER, give_up_reserve

_SHA256 = re.compile(r"\b[0-9a-f]{64}\b")


@dataclass
class Freed:
    runs: int
    answers: int
    size: int
    """Bytes in `.wf/`."""


def old_runs(root: Path, *, age_s: float, keep: int) -> list[str]:
    """Previews and trials are counted apart, and runs that go on not at all: neither may displace a real run."""
    give_up_reserve(root)
    with open_storage(root) as storage:
        over = [run for run in storage.journal.runs() if run["status"] not in ("running", "waiting")]
        partial = {run["run_id"] for run in over if Options(**storage.journal.run(run["run_id"]).options).is_partial}
    kinds = ([run for run in over if (run["run_id"] in partial) == is_partial] for is_partial in (False, True))
    return [run["run_id"] for runs in kinds for run in runs[keep:] if time.time() - run["started"] > age_s]


def clean(root: Path, run_ids: Sequence[str], *, keep_answers: bool) -> Freed:
    project, before, dropped = load_project(root), _size(root / FOLDER), []
    with open_storage(root) as storage:
        # Files go first, so that a full disk has room for the changes to the databases.
        for run_id in run_ids:
            with contextlib.suppress(UsageError), storage.journal.locks.holding(run_id):
                storage.artifacts.drop_run(run_id)
        storage.artifacts.sweep()
    with open_storage(root) as storage, open_instance(root) as instance:
        journal = storage.journal
        for run_id in run_ids:
            # One that was resumed a moment ago is locked, and stays.
            with contextlib.suppress(UsageError), journal.locks.holding(run_id):
                _remove(root / FOLDER / "runs" / run_id)
                for leg_id in journal.drop_run(run_id):
                    _drop_from_dagster(project, journal, instance, leg_id)
                dropped.append(run_id)
        with contextlib.closing(open_stores(root, project.config, project.secrets())) as stores:
            stores.forget(dropped)
        # A run that is at work may be about to reuse any answer. The next clean drops those that it left.
        is_busy = any(run["status"] == "running" for run in journal.runs())
        answers = journal.drop_orphans(keep_answers=keep_answers or is_busy)
        if dropped and not is_busy:
            _drop_copies_of_documents(root, storage)
        if not (keep_answers or journal.runs()):
            # They belong to no one run, and to make them again may cost calls.
            _remove_databases(root, "vectors", "cascades")
            _remove(root / FOLDER / "comparisons")
        # To compact the journal takes as much room again.
        with contextlib.suppress(StorageError):
            journal.compact()
    return Freed(len(dropped), answers, max(0, before - _size(root / FOLDER)))


def _drop_from_dagster(project: Project, journal: Journal, instance: dg.DagsterInstance, leg_id: str) -> None:
    """A run of assets goes with the last of wf's runs in it, unless it has made a team's own assets too."""
    run = instance.get_run_by_id(tags.dagster_run_of(leg_id))
    if run and run.run_id != leg_id:
        ops = {each.step_key for each in instance.get_run_step_stats(run.run_id)}
        if journal.runs_in(run.run_id) or not run.is_finished or ops - set(map(tags.assets_op, project.names())):
            return
    if run:
        instance.delete_run(run.run_id)
    # Dagster empties a run's event file, but leaves it.
    for leftover in (project.root / FOLDER / "dagster/history/runs").glob(f"{tags.dagster_run_of(leg_id)}.db*"):
        leftover.unlink()


def _drop_copies_of_documents(root: Path, storage: Storage) -> None:
    """Parsed texts, which are only a cache, and the attached files that no remaining prompt names."""
    _remove_databases(root, "parsed")
    if (folder := storage.artifacts.root / attachments.FOLDER).exists():
        named = {name for detail in storage.journal.attempts.details() for name in _SHA256.findall(detail)}
        for path in folder.iterdir():
            if path.name not in named:
                path.unlink()


def _remove_databases(root: Path, *names: str) -> None:
    for name in names:
        for part in (root / FOLDER).glob(f"{name}.db*"):
            part.unlink()


def _remove(folder: Path) -> None:
    # Agents and their tools leave folders that may not be written, and so not be emptied.
    for parent, folders, _ in os.walk(folder):
        for path in (Path(parent, name) for name in folders):
            if not path.is_symlink():
                with contextlib.suppress(OSError):
                    path.chmod(0o700)
    shutil.rmtree(folder, ignore_errors=True)


def _size(folder: Path) -> int:
    size = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with contextlib.suppress(OSError):
                size += Path(parent, name).lstat().st_size
    return size
