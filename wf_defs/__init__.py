"""wf's Python API. Everything else in this package may change between releases."""

import json
import os
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from wf_resources.errors import UsageError, WfError

if TYPE_CHECKING:
    import dagster

__all__ = ["UsageError", "WfError", "ask", "ask_async", "load_definitions", "resume_run", "run_pipeline"]


def ask(
    prompt: str, *, agent: str | None = None, system: str | None = None, fields: Any = None, schema: Any = None
) -> Any:
    """In a `python` step or a tool: a model's reply, as text or in the shape that `fields` or `schema` gives.

    The call is journalled, reused and counted like a step's own.
    """
    from wf_defs.steps.prompting.asking import submit

    return submit(prompt, agent, system, fields, schema).result()


async def ask_async(
    prompt: str, *, agent: str | None = None, system: str | None = None, fields: Any = None, schema: Any = None
) -> Any:
    """`ask`, for an async function."""
    import asyncio

    from wf_defs.steps.prompting.asking import submit

    return await asyncio.wrap_future(submit(prompt, agent, system, fields, schema))


def load_definitions(
    project: str | PathLike[str] | None = None, *, resources: Mapping[str, Any] | None = None
) -> "dagster.Definitions":
    """A project's jobs, assets, schedules and sensors, for `dagster.Definitions.merge`.

    `resources` replaces `io_manager`, `guard` or `provider_NAME`.
    """
    from wf_defs.compiler.definitions import project_definitions

    return project_definitions(_root(project), resources)


def run_pipeline(
    name: str,
    inputs: Mapping[str, Any] | None = None,
    *,
    project: str | PathLike[str] | None = None,
    preview: bool = False,
    fresh: bool = False,
    limit: int | None = None,
    continue_on_error: bool = False,
    sample: int | None = None,
    only: str | Sequence[str] = (),
    overrides: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """Does what `wf run --json` does, and returns the result, also of a run that failed.

    Raises UsageError for a mistake in a spec or an input; then nothing ran.
    """
    from wf_defs.engine.runs.options import Options
    from wf_defs.execution.launch import start
    from wf_defs.spec.project import load_project
    from wf_resources.frames import decimal_fields

    root = _root(project)
    options = Options(
        _as_json(inputs or {}),
        bool(preview),
        bool(fresh),
        limit,
        bool(continue_on_error),
        sample=sample,
        only=[only] if isinstance(only, str) else list(only or ()),
        overrides=_as_json(overrides or {}),
        decimals=sorted(decimal_fields(dict(inputs or {}))),
    )
    return _result(root, start(load_project(root), str(name), options))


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
    from wf_defs.engine.runs.options import Resume
    from wf_defs.execution.launch import resume
    from wf_defs.spec.project import load_project

    if not isinstance(run, str):
        raise UsageError('`run` must be the id of a run, such as result["run_id"].')
    if not isinstance(approve, bool | None):
        raise UsageError(f"`approve` must be True or False, but it is {approve!r}.")
    root = _root(project)
    return _result(root, resume(load_project(root), Resume(run, None, from_step, approve, step, str(note or ""))))


def _as_json(inputs: Mapping[str, Any]) -> dict[str, Any]:
    """A path becomes text, a tuple a list, and a data frame rows."""
    if not isinstance(inputs, Mapping):
        raise UsageError("`inputs` must map the names of inputs to their values.")
    converted = {}
    for name, value in inputs.items():
        try:
            converted[str(name)] = json.loads(json.dumps(value, allow_nan=False, default=_as_data))
        except (TypeError, ValueError) as error:
            raise UsageError(f'Input "{name}" must be JSON data, a data frame or a path: {error}.') from error
    return converted


def _as_data(value: object) -> object:
    from wf_resources.frames import frame_rows, is_frame

    if is_frame(value):
        return frame_rows(value)
    if not isinstance(value, PathLike):
        raise TypeError(f"it holds a {type(value).__name__}")
    return os.fsdecode(value)


def _root(project: str | PathLike[str] | None) -> Path:
    from wf_defs.spec.loading.root import CONFIG_FILE, find_root

    if project is None:
        return find_root()
    root = Path(project).expanduser().resolve()
    if not (root / CONFIG_FILE).is_file():
        raise UsageError(f"{project} is not a folder with a {CONFIG_FILE}. Name the project's own folder.")
    return root


def _result(root: Path, run_id: str) -> dict[str, Any]:
    from wf_defs.engine.runs.result import Result
    from wf_defs.engine.runs.storage import open_storage

    with open_storage(root) as storage:
        return Result(storage, storage.journal.run(run_id)).as_dict()
