"""Exports are there to be edited, so a second one must not replace what somebody has typed into the first."""

from pathlib import Path

from wf_resources.errors import UsageError
from wf_resources.sources.files.fingerprints import content_of
from wf_resources.storage.state import state_folder
from wf_resources.values import digest


class Export:
    def __init__(self, project: Path, path: Path) -> None:
        self._path = path
        self._record = state_folder(project, "exports", "v1") / digest(bytes(path.resolve()).hex())

    def check(self, *, or_unknown: bool = False) -> None:
        """`or_unknown`: a file of which this project knows nothing may hold edits too."""
        if not self._path.is_file() or not self._path.stat().st_size:
            return
        advice = "Export to another path, or remove the file."
        if not self._record.exists():
            if or_unknown:
                raise UsageError(f"{self._path} is there already, and may hold edits. {advice}")
        elif self._record.read_text() != content_of(self._path):
            raise UsageError(f"{self._path} was edited since it was exported, and the edits would be lost. {advice}")

    def remember(self) -> None:
        """wf has all that the file holds now."""
        self._record.write_text(content_of(self._path))
