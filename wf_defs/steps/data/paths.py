"""Where `read` and `write` may go. A path that was made from data could have been chosen by a model."""

from pathlib import Path

from wf_defs.steps.base import StepContext
from wf_resources.errors import ItemError
from wf_resources.sources.files.folders import is_private
from wf_resources.storage.state import FOLDER
from wf_resources.workspace.paths import from_project, real, writable_roots


def locate(context: StepContext, name: str, *, writing: bool = False) -> Path:
    """The real place of a path, with its links followed. Raises ItemError if the step may not go there."""
    if "\0" in name:
        raise ItemError(f"{name!r} is not a path: it holds a null character.")
    project = real(context.services.project)
    state = real(project / FOLDER)
    written = from_project(project, name)
    path = real(written)

    shared = context.services.config.workspaces.values()
    writable = writable_roots(project, (each.path for each in shared if each.access == "write"))
    workspace = _workspace_holding(written, state, writable)
    if workspace and not path.is_relative_to(workspace):
        raise ItemError(f"{name} leads out of its workspace, through a link or `..`. Name the file itself.")
    if context.paths_are_trusted:
        return path

    run = state / "runs" / context.run_id
    if not writing and any(path.is_relative_to(run / own) for own in ("workspace", "items", "files")):
        return path
    if not path.is_relative_to(project):
        fault = "leave the project"
    elif (
        any(map(is_private, path.relative_to(project).parts))
        or path.is_relative_to(state)
        or path == real(project / ".env")
    ):
        fault = f"enter .env, .git or {FOLDER}"
    else:
        return path
    raise ItemError(
        f"{name} is refused: a path made from a step's output cannot {fault}. "
        "If you mean it, write the path in the pipeline or pass it as an input."
    )


def _workspace_holding(path: Path, state: Path, shared: list[Path]) -> Path | None:
    """An agent can leave links in its workspace, so no path through one is trusted, whoever wrote it."""
    for folder in map(real, reversed(path.parents)):
        is_of_run = folder.name == "workspace" and folder.parent.parent == state / "runs"
        is_of_item = folder.parent.name == "items" and folder.parent.parent.parent == state / "runs"
        if is_of_run or is_of_item or folder.parent == state / "agents" or folder in shared:
            return folder
    return None
