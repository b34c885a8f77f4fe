"""What the checks need to know of a project."""

from pathlib import Path
from typing import Protocol

from wf_defs.spec.config import Config
from wf_defs.spec.document import Document
from wf_defs.spec.load_pipeline import Draft


class Catalog(Protocol):
    root: Path
    config: Config

    @property
    def has_config(self) -> bool: ...

    def names(self) -> list[str]: ...

    def documents(self, name: str) -> list[Document]: ...

    def draft(self, name: str) -> Draft | None: ...
