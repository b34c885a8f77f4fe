"""What the checks need to know of a project."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Protocol

from wf_defs.spec.config import Config
from wf_defs.spec.loading.document import Where, YamlFile
from wf_defs.spec.loading.pipeline import Draft
from wf_defs.spec.loading.validation import unknown

Problems = Iterator[tuple[Where, str]]


class Catalog(Protocol):
    root: Path
    config: Config

    @property
    def has_config(self) -> bool: ...

    def names(self) -> list[str]: ...

    def documents(self, name: str) -> list[YamlFile]: ...

    def draft(self, name: str) -> Draft | None: ...


def unknown_name(project: Catalog, noun: str, name: str | None, known: Iterable[str], *where: str) -> Problems:
    if name and project.has_config and name not in known:
        yield where, unknown(noun, name, known)
