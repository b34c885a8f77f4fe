"""How each of a step's items has ended, and the one output that `merge` and `tolerate` make of that."""

import os
import tempfile
from array import array
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO

from wf_defs.engine.items.row_names import describe_item
from wf_defs.engine.steps.endings import StepFailed
from wf_defs.spec.merging import Merging, has_failed
from wf_defs.spec.steps import Step
from wf_resources.errors import StorageError
from wf_resources.journal.outcomes import State
from wf_resources.storage.rows import LONGEST_HELD, ROW_WEIGHT
from wf_resources.values import Json, decode, elements_at, encode

_FAILURES_NAMED = 5


class Outcomes:
    """An output for an item that succeeded, and a message for one that failed or waits. Many go to a nameless file."""

    def __init__(self, count: int, folder: Callable[[], Path] | None) -> None:
        """With no `folder` all are held, and a preview's placeholders stay what they are."""
        self.states = bytearray(count)
        self.counts = [count, 0, 0, 0, 0]
        """By state."""
        self.files: dict[int, dict[str, str]] = {}
        self.own: dict[int, Json] = {}
        """For each item that a correction has changed, as in `StepRecord.own_answers`."""
        self.failed_parts = 0
        """Of outputs that succeeded all the same, such as the damaged files in a folder."""
        self.gone_through = 0
        self.exceptions: Counter[tuple[str, str | None]] = Counter()
        """In a block: how many items have come to its steps, and how many have each status other than succeeded."""
        self._folder = folder
        self._held: dict[int, Json] = {}
        self._weight = 0
        self._file: IO[bytes] | None = None
        self._sizes: array[int]

    def settle(self, index: int, state: State, value: Json = None) -> None:
        self.counts[self.states[index]] -= 1
        self.counts[state] += 1
        self.states[index] = state
        if value is None:
            self._held.pop(index, None)
            if self._file:
                self._sizes[index] = 0
            return
        if self._weight > LONGEST_HELD and self._folder:
            self._spill(index, encode(value), self._folder)
        else:
            self._held[index] = value
            self._weight += len(encode(value)) + ROW_WEIGHT if len(self.states) > 1 else 0

    def note_steps(self, exceptions: dict[str, str | None]) -> None:
        self.gone_through += 1
        self.exceptions.update(exceptions.items())

    def __getitem__(self, index: int) -> Json:
        if self._file and (size := self._sizes[index]):
            self._file.flush()
            return decode(os.pread(self._file.fileno(), size, self._starts[index]))
        return self._held.get(index)

    def having(self, state: State) -> Iterator[int]:
        index = -1
        while (index := self.states.find(state, index + 1)) >= 0:
            yield index

    def close(self) -> None:
        if self._file:
            self._file.close()

    def _spill(self, index: int, data: bytes, folder: Callable[[], Path]) -> None:
        try:
            if self._file is None:
                self._starts, self._sizes = (array(code, [0]) * len(self.states) for code in "QI")
                self._file, self._end = tempfile.TemporaryFile(dir=folder()), 0  # noqa: SIM115
            self._file.write(data)
        except OSError as error:
            raise StorageError(
                f"{folder()} cannot be written: {error.strerror}. Free some space, then resume."
            ) from error
        self._starts[index], self._sizes[index] = self._end, len(data)
        self._end += len(data)


def tolerated(step: Step, count: int) -> float:
    return step.tolerate if isinstance(step.tolerate, int) else count * float(step.tolerate.removesuffix("%")) / 100


def judge_failures(step: Step, values: Sequence[Json] | None, outcomes: Outcomes, what: str) -> str | None:
    """Raises StepFailed if too many items failed. Gives a warning if `tolerate` covers them."""
    if not (failed := outcomes.counts[State.FAILED]):
        return None
    if values is None:
        raise StepFailed(outcomes[0])
    done = len(values) - outcomes.counts[State.SKIPPED]
    summary, lines = f"{failed:,} of {done:,} items {what}", _failure_lines(step, values, outcomes)
    if failed > tolerated(step, done):
        raise StepFailed("\n".join([f"{summary}:", *lines]))
    return "\n".join([f"{summary}, which `tolerate` allows:", *lines])


def output_rows(merging: Merging, values: Iterable[Json], outcomes: Outcomes) -> Iterator[Json]:
    """One for each item."""
    for index, (item, state) in enumerate(zip(values, outcomes.states, strict=True)):
        if state == State.SKIPPED:
            yield item if merging.merge or has_failed(item) else None
        elif state == State.FAILED:
            yield merging.failed(item, outcomes[index]) if merging.merge else None
        else:
            yield merging.row(item, outcomes[index]) if merging.merge else outcomes[index]


def _failure_lines(step: Step, values: Sequence[Json], outcomes: Outcomes) -> list[str]:
    firsts: dict[str, list[int]] = {}
    counts: Counter[str] = Counter()
    for index in outcomes.having(State.FAILED):
        error = outcomes[index]
        if error in firsts or len(firsts) < _FAILURES_NAMED:
            counts[error] += 1
            if len(firsts.setdefault(error, [])) < _FAILURES_NAMED:
                firsts[error].append(index)
    lines = []
    for error, indices in firsts.items():
        shown = [
            describe_item(index, item, step.key)
            for index, item in zip(indices, elements_at(values, indices), strict=True)
        ]
        more = f" and {counts[error] - len(indices):,} more" if counts[error] > len(indices) else ""
        lines.append(f"  item{'s' * (len(shown) > 1)} {', '.join(shown)}{more}: {error}")
    if outcomes.counts[State.FAILED] > sum(map(len, firsts.values())):
        lines.append("  `wf show RUN STEP --failed` lists them all.")
    return lines
