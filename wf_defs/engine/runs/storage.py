"""Opens a project's journal and artifacts."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from wf_defs.spec.loading.document import YamlFile
from wf_defs.spec.loading.root import CONFIG_FILE
from wf_resources.errors import StepError, UsageError
from wf_resources.journal import Journal
from wf_resources.secrets import Secrets
from wf_resources.storage.artifacts import Artifacts


@dataclass(frozen=True)
class Storage:
    journal: Journal
    artifacts: Artifacts

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.journal.close()


def open_storage(root: Path) -> Storage:
    return Storage(open_journal(root), open_artifacts(root))


def open_journal(root: Path) -> Journal:
    return Journal(root, storage_setting(root, "database"))


def open_artifacts(root: Path) -> Artifacts:
    return Artifacts(root, storage_setting(root, "artifacts"))


def storage_setting(root: Path, name: str) -> str | None:
    """A key of `storage`, with its variables resolved. Runs can be read while the rest of wf.yaml has a mistake."""
    document = YamlFile(root, root / CONFIG_FILE)
    if "storage" not in (document.data if isinstance(document.data, dict) else document.text):
        return None
    from wf_defs.spec.project import load_project

    setting = getattr(load_project(root).config.storage, name)
    try:
        return Secrets(root).expand(setting or "") or None
    except StepError as error:
        raise UsageError(f"wf.yaml: `storage.{name}`: {error}") from error
