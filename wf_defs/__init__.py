"""wf's Python API. Everything else in this package may change between releases."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from wf_resources.errors import UsageError, WfError

if TYPE_CHECKING:
    import dagster

__all__ = ["UsageError", "WfError", "load_definitions", "resume_run", "run_pipeline"]


def load_definitions(project: str | PathLike[str] | None = None) -> "dagster.Definitions":
    """A project's jobs, assets, schedules and sensors, for `dagster.Definitions.merge`."""
    from wf_defs.compiler.definitions import project_definitions

    return project_definitions(_root(project))


def run_pipeline(
    name: str,
    inputs: Mapping[str, Any] | None = None,
    *,
    project: str | PathLike[str] | None = None,
    preview: bool = False,
    fresh: bool = False,
    limit: int | None = None,
    continue_on_error: bool = False,
) -> dict[str, Any]:
    """Does what `wf run --json` does, and returns the result, also of a run that failed.

    Raises UsageError for a mistake in a spec or an input; then nothing ran.
    """
    from wf_defs.compiler.launch import start
    from wf_defs.engine.options import Options
    from wf_defs.spec.project import load_project

    root = _root(project)
    options = Options(dict(inputs or {}), preview, fresh, limit, continue_on_error)
    return _result(root, start(load_project(root), name, options))


def resume_run(
    run: str = "latest",
    *,
    project: str | PathLike[str] | None = None,
    from_step: str | None = None,
    approve: bool | None = None,
    step: str | None = None,
    note: str = "",
) -> dict[str, Any]:
    """Does what `wf resume` does, or with `approve` what `wf approve` does, and returns the result."""
    from wf_defs.compiler.launch import resume
    from wf_defs.engine.options import Resume
    from wf_defs.spec.project import load_project

    root = _root(project)
    return _result(root, resume(load_project(root), Resume(run, None, from_step, approve, step, note)))


def _root(project: str | PathLike[str] | None) -> Path:
    from wf_defs.spec.root import find_root

    if project is None:
        return find_root()
    if not Path(project).is_dir():
        raise UsageError(f"{project} is not a folder. Name the folder that holds wf.yaml.")
    return Path(project).resolve()


def _result(root: Path, run_id: str) -> dict[str, Any]:
    from wf_defs.engine.result import Result
    from wf_defs.engine.storage import open_storage

    with open_storage(root) as storage:
        return Result(storage, storage.journal.run(run_id)).as_dict()
