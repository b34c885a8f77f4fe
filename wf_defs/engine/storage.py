"""Opens a project's journal and artifacts. To answer at once, it imports only what the project's settings call for."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Self

from wf_defs.spec.root import CONFIG_FILE
from wf_resources.errors import StepError, UsageError
from wf_resources.run_list import RunLine, ended_runs

if TYPE_CHECKING:
    from wf_resources.artifacts import Artifacts
    from wf_resources.journal import Journal


@dataclass(frozen=True)
class Storage:
    journal: "Journal"
    artifacts: "Artifacts"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.journal.close()


def open_storage(root: Path) -> Storage:
    return Storage(open_journal(root), open_artifacts(root))


def open_journal(root: Path) -> "Journal":
    from wf_resources.journal import Journal

    return Journal(root, storage_setting(root, "database"))


def open_artifacts(root: Path) -> "Artifacts":
    from wf_resources.artifacts import Artifacts

    return Artifacts(root, storage_setting(root, "artifacts"))


def list_runs(root: Path, pipeline: str | None) -> list[RunLine]:
    lines = None if storage_setting(root, "database") else ended_runs(root, pipeline)
    if lines is not None:
        return lines
    with open_storage(root) as storage:
        return storage.journal.runs(pipeline)


def storage_setting(root: Path, name: str) -> str | None:
    """A key of `storage`, with its variables resolved."""
    config = root / CONFIG_FILE
    # Dropping NULs makes the word visible in UTF-16 too.
    if not config.is_file() or b"storage" not in config.read_bytes().replace(b"\0", b""):
        return None
    from wf_defs.spec.project import load_project
    from wf_resources.secrets import Secrets

    setting = getattr(load_project(root).config.storage, name)
    try:
        return Secrets(root).expand(setting or "") or None
    except StepError as error:
        raise UsageError(f"wf.yaml: `storage.{name}`: {error}") from error
