"""The checkouts of one run: where their histories lie, the diffs that steps left, and what an approval shows."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from wf_resources.errors import TemplateError
from wf_resources.secrets import Secrets
from wf_resources.storage.state import FOLDER, replacing
from wf_resources.values import digest
from wf_resources.workspace.checkouts.history import HOLDS_SECRET, History
from wf_resources.workspace.checkouts.trees import remove
from wf_resources.workspace.paths import real

_SHOWN_CHARACTERS = 20_000


@dataclass(frozen=True)
class Changes:
    trees: list[str]
    """They name what is approved."""
    text: str
    """It follows the question."""


class Checkouts:
    """`key` is a step's, and `place` that of the item which it works for. The methods block."""

    def __init__(self, project: Path, run_id: str, secrets: Secrets) -> None:
        self._root, self._secrets = real(project / FOLDER) / "runs" / run_id / "checkouts", secrets

    def history(self, folder: Path, place: str | None) -> History:
        """Where that of this workspace is to lie. `place` is set if the workspace is an item's own."""
        return History(self._root / digest(place) / digest(os.path.relpath(folder, self._root)), self._secrets)

    def of(self, folder: Path, place: str | None) -> History | None:
        histories = (self.history(folder, each) for each in with_outer(place)) if self._root.exists() else ()
        return next(filter(History.exists, histories), None)

    def keep_diff(self, key: str, place: str | None, diff: str) -> Path:
        with replacing(path := self._diff_file(key, place)) as file:
            file.write(diff.encode())
        return path

    def diff_of(self, key: str, place: str | None) -> str:
        try:
            return self._diff_file(key, place).read_bytes().decode()
        except FileNotFoundError:
            raise TemplateError(
                f'Step "{key}" has no `diff`. Only a command or an agent that works in a `checkout` leaves one.'
            ) from None

    def show(self, key: str, place: str | None, *, is_answered: bool) -> Changes:
        trees, text = [], ""
        for number, history in enumerate(self._before(key, place)):
            tree, patch = history.show(digest([key, place]), is_answered=is_answered)
            if len(patch) > _SHOWN_CHARACTERS:
                whole = self.keep_diff(f"{key}:{number}", place, patch)
                patch = f"This is only the start. All of it is in {whole}\n{patch[:_SHOWN_CHARACTERS]}…"
            trees.append(tree)
            text += f"\n\nChanges to {history.origin['url']}:\n{_visible(patch.rstrip()) or 'None.'}"
        return Changes(trees, text)

    def approve(self, key: str, place: str | None) -> None:
        for history in self._before(key, place):
            history.approve(digest([key, place]))

    def drop_those_with_secrets(self) -> None:
        """A secret cannot be masked in git's objects."""
        for mark in list(self._root.glob(f"*/*/{HOLDS_SECRET}")):
            remove(mark.parent)

    def _before(self, key: str, place: str | None) -> Iterator[History]:
        """Those that an approval is about. A resume also finds there the checkouts that were made after it."""
        for each in with_outer(place):
            for state in sorted((self._root / digest(each)).glob("*/state.json")):
                if key not in (history := History(state.parent, self._secrets)).origin.get("follows", ()):
                    yield history

    def _diff_file(self, key: str, place: str | None) -> Path:
        return self._root / "diffs" / f"{digest([key, place or None])[:24]}.patch"


def with_outer(place: str | None) -> Iterator[str | None]:
    while place:
        yield place
        place = place.rpartition("/")[0]
    yield None


def _visible(patch: str) -> str:
    """An escape sequence or a change of direction could hide a line from the person who approves."""
    return "".join(each if each.isprintable() or each in "\n\t" else ascii(each)[1:-1] for each in patch)
