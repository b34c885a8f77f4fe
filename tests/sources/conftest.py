from collections.abc import Iterator

import pytest

from wf_resources.sources import SOURCES, source_name
from wf_resources.sources.base import Reading


class Reader:
    """Reads as a step would, from a temporary project, and keeps the warnings."""

    def __init__(self, root):
        self.root = root
        self.warnings, self.declared = [], {}

    def put(self, name, content):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def source(self, **options):
        kind = SOURCES[source_name(options)]
        reading = Reading(
            self.root, lambda name: (self.root / name).resolve(), self.warnings.append, declare=self.declared.update
        )
        return kind(kind.Options.model_validate(options), reading)

    def __call__(self, **options):
        value = self.source(**options).read()
        return list(value) if isinstance(value, Iterator) else value

    def file(self, name, content, **options):
        self.put(name, content)
        return self(path=name, **options)

    @property
    def said(self):
        return "\n".join(self.warnings)


@pytest.fixture
def read(tmp_path):
    return Reader(tmp_path)
