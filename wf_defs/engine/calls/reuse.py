"""Which recorded answer spares a question from being asked again.

Equal questions are separate samples, so each answer has an asker: a step, an item, and a number among the equal
questions there. An asker takes the answer that was made for it, or else one that nobody in the run has a right to,
which is why renaming or moving a step costs nothing.
"""

import threading
import zlib
from array import array
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from wf_resources.journal.records import Answer

_PAGE = 4096
_THIS_LEG = 1


class Asker(NamedTuple):
    step: str
    place: str
    sample: int


def asker_of(answer: Answer) -> Asker:
    return Asker(answer.step, answer.place or "", answer.sample)


@lru_cache(4096)
def _mark_of_step(step: str) -> int:
    return zlib.crc32(step.encode())


def _mark(asker: Asker) -> int:
    own = zlib.crc32(f"{asker.place} {asker.sample}".encode()) >> 1
    return _mark_of_step(asker.step) << 32 | own << 1


class Uses:
    """Who in this run uses which answer, at eight bytes for each."""

    def __init__(self, earlier: Callable[[], Iterable[tuple[int, str, str | None, int]]]) -> None:
        """`earlier` gives `(answer, step, place, sample)` for each reuse that the journal has of this run."""
        self._earlier, self._is_loaded = earlier, False
        self._pages: dict[int, array[int]] = {}
        self.lock = threading.RLock()

    def of(self, answer_id: int) -> int:
        """The mark of the asker that uses it, or 0."""
        if not self._is_loaded:
            with self.lock:
                for source, step, place, sample in () if self._is_loaded else self._earlier():
                    if not self._known(source):
                        self.put(source, _mark(Asker(step, place or "", sample)))
                self._is_loaded = True
        return self._known(answer_id)

    def _known(self, answer_id: int) -> int:
        page = self._pages.get(answer_id // _PAGE)
        return page[answer_id % _PAGE] if page else 0

    def put(self, answer_id: int, mark: int) -> None:
        if answer_id // _PAGE not in self._pages:
            self._pages[answer_id // _PAGE] = array("Q", bytes(8 * _PAGE))
        self._pages[answer_id // _PAGE][answer_id % _PAGE] = mark


class Candidates:
    """The answers to one question that a step may take."""

    __slots__ = ("by_asker", "by_user", "spare")

    def __init__(self) -> None:
        self.by_asker: dict[Asker, list[Answer]] = {}
        """This run's first, and then the newest."""
        self.by_user: dict[int, list[Answer]] = {}
        self.spare: list[Asker] | None = None


class Taken(NamedTuple):
    answer: Answer
    is_new: bool
    """The journal does not know yet that the asker has it."""


class Reuse:
    """The rules for one step."""

    def __init__(
        self, uses: Uses, run_id: str, steps_of_run: Collection[str], *, across_runs: bool, afresh_after: int | None
    ) -> None:
        self._uses, self._run_id = uses, run_id
        self._steps = set(map(_mark_of_step, steps_of_run))
        self.across_runs = across_runs and afresh_after is None
        self._afresh_after = afresh_after or 0

    def candidates(self, answers: Sequence[Answer], *, only_this_run: bool = False) -> Candidates:
        """`answers` come oldest first. `only_this_run`: those that it has made or used."""
        offer = Candidates()
        for answer in answers:
            is_own, use = answer.run_id == self._run_id, self._uses.of(answer.id)
            may_be_foreign = self.across_runs and (use or not only_this_run)
            if answer.id <= self._afresh_after or not (is_own or may_be_foreign):
                continue
            group = offer.by_asker.setdefault(asker_of(answer), [])
            group.insert(0 if is_own else sum(each.run_id == self._run_id for each in group), answer)
            if use:
                offer.by_user.setdefault(use & ~_THIS_LEG, []).insert(0, answer)
        return offer

    def hold(self, answer_id: int, asker: Asker) -> None:
        """Keeps others from an answer that the asker has."""
        with self._uses.lock:
            self._uses.put(answer_id, _mark(asker) | _THIS_LEG)

    def take(
        self,
        offer: Candidates,
        asker: Asker,
        accept: Callable[[Answer], bool],
        is_in_use: Callable[[str, int], bool],
        *,
        shared: bool = False,
    ) -> Taken | None:
        """The first answer that `accept` agrees to.

        `is_in_use` says whether another place and sample of the asker's step still has an item. With `shared`,
        equal questions all get one answer.
        """
        if not offer.by_asker:
            return None
        mark = _mark(asker)
        with self._uses.lock:
            for answer in self._best_first(offer, asker, mark, is_in_use, shared):
                if accept(answer):
                    is_known = self._uses.of(answer.id) & ~_THIS_LEG == mark
                    is_own = answer.run_id == self._run_id and asker_of(answer) == asker
                    self._uses.put(answer.id, mark | _THIS_LEG)
                    return Taken(answer, not (is_known or is_own))
        return None

    def _best_first(
        self, offer: Candidates, asker: Asker, mark: int, is_in_use: Callable[[str, int], bool], shared: bool
    ) -> Iterator[Answer]:
        here = [answer for answer in offer.by_asker.get(asker, ()) if shared or self._is_free(answer, mark)]
        yield from (answer for answer in here if answer.run_id == self._run_id)
        yield from (answer for answer in offer.by_user.get(mark, ()) if shared or self._is_free(answer, mark))
        if shared:
            everywhere = (answer for group in offer.by_asker.values() for answer in group)
            yield from sorted(
                everywhere, key=lambda each: (each.run_id != self._run_id, not self._uses.of(each.id), -each.id)
            )
            return
        yield from (answer for answer in here if answer.run_id != self._run_id)
        if offer.spare is None:
            offer.spare = sorted(offer.by_asker, reverse=True)
        while offer.spare:
            group = offer.by_asker[other := offer.spare.pop()]
            is_spoken_for = other.step == asker.step and (other == asker or is_in_use(other.place, other.sample))
            # An older try by one asker is no further sample.
            if not is_spoken_for and all(self._is_free(answer, mark) for answer in group):
                yield from group

    def _is_free(self, answer: Answer, mark: int) -> bool:
        use = self._uses.of(answer.id)
        if use & _THIS_LEG:
            return use & ~_THIS_LEG == mark
        if not use and answer.run_id != self._run_id:
            return True
        user = use >> 32 if use else _mark_of_step(answer.step)
        return user == mark >> 32 or user not in self._steps
