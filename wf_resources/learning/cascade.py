"""Decides, round by round, which rows the model is asked about, and answers the rest.

It teaches a classifier with the rows that this is least sure of, freezes it, and has it audited on fresh random rows.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, field

import numpy as np

from wf_resources.learning import audit
from wf_resources.learning.arrays import Array, Vectors
from wf_resources.learning.classifier import Classifier
from wf_resources.learning.risks import risks_at, tally

FEWEST_ROWS = 200
UNKNOWN = -1
"""In place of the labels of a row that was not asked about, or failed. In an audit, it counts as a wrong guess."""

_FIRST_LESSON = 100
_MOST_TEACHERS = 5000
_LEAST_LESSON = 40
_LESSON_PRICE = 0.35
"""A doubtful row that teaches does away with two or three times the errors of one that is only cut."""
_LATE_LESSON_PRICE = 0.75
"""After a bad start to an audit. That is partly bad luck, which makes further lessons look better than they are."""
_LONG_AUDIT = 0.4
_GROWTH = 0.15
_SLOW_LESSONS = 4
_MOST_FREEZES = 3
_MEMORY = 0.85
"""How much the record of earlier guesses counts after each lesson."""
_BROAD = 0.08
_CHOICE = 3


@dataclass(frozen=True)
class Goal:
    agree: float
    confidence: float
    is_slow: bool = False
    """A round may take a day, so they are few and large."""


def _none() -> Array:
    return np.zeros(0, np.int32)


@dataclass
class CascadeState:
    """All that one round leaves to the next. Each field is a number or an array, so that it can be stored."""

    seed: int
    rounds: int = 0
    freezes: int = 0
    is_over: bool = False
    seen: Array = field(default_factory=_none)
    """The rows that were known at the start or have been picked since. No other answer has a say."""
    picks: Array = field(default_factory=_none)
    """The rows that this round asks about."""
    left: Array = field(default_factory=_none)
    """The rows that the classifier is to answer, the most doubtful first."""
    guesses: Array = field(default_factory=_none)
    margins: Array = field(default_factory=_none)
    """Both for each of `left`."""
    places: Array = field(default_factory=_none)
    """Where in `left` the picks are."""
    record: Array = field(default_factory=_none)
    """A tally of the guesses for rows that were then asked about."""
    if_right: Array = field(default_factory=_none)
    if_wrong: Array = field(default_factory=_none)
    """If the picks are the audit's draws: what each adds to its wealth."""
    wealth: float = 0.0
    lowest: float = 0.0
    """The audit's log wealth, and the least that it has been."""


class Cascade:
    def __init__(self, vectors: Vectors, counts: Array, goal: Goal, state: CascadeState) -> None:
        """A row stands for `counts` equal ones, which share one answer."""
        self._vectors, self._counts, self._goal, self.state = vectors, counts, goal, state
        self._too_many = math.floor(round((1 - goal.agree) * int(counts.sum()), 6)) + 1
        self._enough = -math.log(1 - goal.confidence)

    def advance(self, labels: Array) -> None:
        """Call it at the start, and whenever the `picks` have their labels, until the state `is_over`.

        Then the rows that are `left` get their `guesses`, and the model is asked about all others.
        """
        state = self.state
        state.seen = np.union1d(state.seen, state.picks) if state.rounds else np.flatnonzero(labels[:, 0] != UNKNOWN)
        state.rounds += 1
        self._chance = np.random.default_rng([state.seed, state.rounds])
        if not len(state.places):
            return self._teach(labels)
        is_wrong = (labels[state.picks] != state.guesses[state.places]).any(axis=1)
        state.record = state.record + tally(state.margins[state.places], is_wrong)
        self._drop(state.places)
        return self._audit(labels, is_wrong) if len(state.if_wrong) else self._teach(labels)

    def _teach(self, labels: Array) -> None:
        state, is_slow = self.state, self._goal.is_slow
        state.places = state.if_right = state.if_wrong = _none()
        unseen = np.setdiff1d(np.arange(len(labels)), state.seen)
        teachers = state.seen[labels[state.seen, 0] >= 0]
        size = self._lesson_size()
        if len(unseen) <= size or (state.rounds == 1 and len(unseen) < FEWEST_ROWS):
            return self._end(is_shown=False)
        if len(teachers) < _FIRST_LESSON / 2:
            state.picks = self._chance.permutation(unseen)[:size]
            return None
        classifier = self._fit(labels, np.sort(self._chance.permutation(teachers)[:_MOST_TEACHERS]), unseen)
        plan = self._plan(state.wealth, _LESSON_PRICE)
        may_go_on = len(state.seen) < _MOST_TEACHERS and not (is_slow and state.rounds > _SLOW_LESSONS)
        # Rows that the audit would give up are asked about anyway, so they teach for nothing.
        if may_go_on and (plan.cut > size / 4 or plan.draws > _LONG_AUDIT * len(state.seen)):
            return self._pick(self._lesson(classifier, min(size, max(plan.cut, size // 2, _LEAST_LESSON))))
        state.freezes += 1
        return self._draw(self._plan(state.wealth))

    def _fit(self, labels: Array, teachers: Array, unseen: Array) -> Classifier:
        state, classifier = self.state, Classifier(self._vectors(teachers), labels[teachers])
        if len(state.record):
            state.record = state.record * _MEMORY
        else:
            # Only as a start: rows that were picked for being hard fare worse when left out than others do.
            guesses, margins = classifier.left_out
            weight = min(_FIRST_LESSON / len(teachers), 1)
            state.record = tally(margins, (guesses != labels[teachers]).any(axis=1)) * weight
        guesses, margins = classifier.guess(self._vectors, unseen)
        doubt = risks_at(margins, state.record) * self._counts[unseen]
        order = np.lexsort((self._chance.random(len(unseen)), margins, -doubt))
        state.left, state.guesses, state.margins = unseen[order], guesses[order], margins[order].astype(np.float32)
        return classifier

    def _lesson(self, classifier: Classifier, size: int) -> Array:
        """The most doubtful rows, and a few others that show how the rest would fare."""
        left = self.state.left
        turns = self._chance.exponential(size=len(left)) / np.sqrt(self._risks())
        doubtful = classifier.varied(self._vectors(left[: _CHOICE * size]))
        turns[doubtful[: int(size * (1 - _BROAD))]] = 0
        return np.argsort(turns, kind="stable")[:size]

    def _audit(self, labels: Array, is_wrong: Array) -> None:
        state = self.state
        path = state.wealth + np.cumsum(np.where(is_wrong, state.if_wrong, state.if_right))
        state.wealth, state.lowest = float(path[-1]), min(state.lowest, float(path.min()))
        if path.max() >= self._enough or not len(state.left):
            return self._end(is_shown=True)
        plan = self._plan(state.wealth)
        if state.freezes < _MOST_FREEZES and len(state.seen) < _MOST_TEACHERS and not self._goal.is_slow:
            # What was won on one classifier says nothing of the next, but what was lost has used up confidence.
            anew = self._plan(state.lowest, _LATE_LESSON_PRICE)
            if anew.cut > self._lesson_size() / 2 and anew.cost < plan.cost:
                state.wealth = state.lowest
                return self._teach(labels)
        return self._draw(plan)

    def _plan(self, wealth: float, price: float = 1) -> audit.Forecast:
        return audit.plan(self._risks(), self._counts[self.state.left], self._too_many, self._enough - wealth, price)

    def _draw(self, plan: audit.Forecast) -> None:
        state = self.state
        self._drop(np.arange(plan.cut))
        risks, counts = self._risks(), self._counts[state.left]
        # A few mere guesses would pass the audit too, but nothing has been learnt then.
        if not len(risks) or np.average(risks, weights=counts) > max(0.3, 1.5 * (1 - self._goal.agree)):
            return self._end(is_shown=False)
        size = int(1.5 * plan.draws + 50 if self._goal.is_slow else max(plan.draws / 4, 20))
        places, state.if_right, state.if_wrong = audit.draw(risks, counts, self._too_many, size, self._chance)
        return self._pick(places)

    def _risks(self) -> Array:
        return risks_at(self.state.margins, self.state.record)

    def _lesson_size(self) -> int:
        rows, seen = len(self._counts), len(self.state.seen)
        if self._goal.is_slow:
            return max(_FIRST_LESSON, min(rows // 25, _MOST_TEACHERS // _SLOW_LESSONS), min(seen // 3, rows // 10))
        return max(_LEAST_LESSON if seen else _FIRST_LESSON, int(_GROWTH * seen), min(rows // 200, 1000))

    def _drop(self, places: Array) -> None:
        state = self.state
        state.left, state.guesses, state.margins = (
            np.delete(each, places, axis=0) for each in (state.left, state.guesses, state.margins)
        )

    def _pick(self, places: Array) -> None:
        self.state.places, self.state.picks = places, self.state.left[places]

    def _end(self, *, is_shown: bool) -> None:
        if not is_shown:
            self._drop(np.arange(len(self.state.left)))
        self.state.is_over, self.state.picks = True, _none()


def extended(
    state: CascadeState, rows: Array, counts: Array, new_rows: Array, new_counts: Array
) -> CascadeState | None:
    """A finished cascade's state for its own rows and a few more, all of which the model is then asked about.

    More rows allow more errors, so the guarantee stands, and no new audit is paid for. Rows are named in rising order.
    """
    places = np.searchsorted(new_rows, rows).clip(max=len(new_rows) - 1)
    has_all = np.array_equal(new_rows[places], rows) and (new_counts[places] >= counts).all()
    if not (state.is_over and len(state.left) and has_all and len(new_rows) - len(rows) <= FEWEST_ROWS):
        return None
    # A guess that now stands for more rows could be wrong more often than the audit allowed for.
    stays = new_counts[places[state.left]] == counts[state.left]
    return CascadeState(state.seed, is_over=True, left=places[state.left[stays]], guesses=state.guesses[stays])
