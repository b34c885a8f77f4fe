"""Shows, from random draws, that a frozen classifier is wrong on no more than an allowed number of the rows left.

It is a bet against the claim "more than the allowed number of the rows left are wrong". Each draw gives an unbiased
estimate of that number, so while the claim is true no stake can be expected to gain, and by Ville's inequality the
wealth ever reaches 1 / (1 - confidence) with a chance of at most 1 - confidence. Rows only leave, so a claim that is
true at the end was true at every draw. That is why the audit may stop when it likes, and drop doubtful rows as it goes.

The estimated risks only decide where to look and what to stake. Bad ones cost calls, and never the guarantee.
"""

from typing import NamedTuple

import numpy as np

from wf_resources.learning.arrays import Array

_LEAST_INTEREST = 0.6
"""Rows that look safe must be drawn too, since the claim could hide its errors there."""
_STAKES = np.geomspace(0.01, 0.9, 40)[:, None]
"""As shares of the stake at which one draw could lose all."""
_CARE = 0.8
"""Where the risks are too low, too high a stake loses more than too low a one would."""
_BANDS = 8
_CUTS = 25


class Forecast(NamedTuple):
    cut: int
    """How many of the most doubtful rows to give up, and leave to the model."""
    draws: float
    """How many the audit of the rest is expected to need."""
    cost: float


def plan(risks: Array, counts: Array, too_many: int, needed: float, price: float = 1) -> Forecast:
    """The cheapest way to gain `needed` in log wealth, where a draw costs 1 and a row that is cut costs `price`.

    The rows come in falling order of `risks * counts`.
    """
    best = Forecast(len(risks), 0, price * len(risks))
    cuts = np.r_[0, np.geomspace(10, len(risks) + 10, _CUTS), np.linspace(0, len(risks), _CUTS)]
    for cut in np.unique(cuts.astype(int)):
        if price * cut >= best.cost:
            break
        gain = _best_stake(risks[cut:], counts[cut:], _interest(risks[cut:], counts[cut:]), too_many)[1]
        if gain > 0 and (cost := price * cut + needed / gain) < best.cost:
            best = Forecast(int(cut), needed / gain, cost)
    return best


class Draws(NamedTuple):
    rows: Array
    """In the order of drawing."""
    if_right: Array
    if_wrong: Array
    """What each adds to the log wealth."""


def draw(risks: Array, counts: Array, too_many: int, size: int, chance: np.random.Generator) -> Draws:
    """Without replacement. A row stands for `counts` equal ones."""
    interest = _interest(risks, counts)
    weights = interest * counts
    rows = np.argsort(chance.exponential(size=len(risks)) / weights)[:size]
    weight_left = weights.sum() - np.r_[0, np.cumsum(weights[rows])[:-1]]
    stake = _CARE * _best_stake(risks, counts, interest, too_many)[0]
    estimates = weight_left / interest[rows]
    return Draws(rows, np.full(len(rows), np.log1p(stake)), np.log1p(stake * (1 - estimates / too_many)))


def _interest(risks: Array, counts: Array) -> Array:
    """How much more often than the average a row is drawn."""
    return np.asarray(np.sqrt(risks / np.average(risks, weights=counts)).clip(_LEAST_INTEREST))


def _best_stake(risks: Array, counts: Array, interest: Array, too_many: int) -> tuple[float, float]:
    """And what it is expected to gain with each draw."""
    weights = interest * counts
    total = weights.sum()
    # Rows of like interest are taken together, which is much quicker.
    bands, errors = (np.log(interest / interest.min()) * _BANDS).astype(int), weights * risks / total
    wrong = np.bincount(bands, errors)
    estimates = np.bincount(bands, errors * total / interest) / wrong.clip(1e-300) / too_many
    stakes = _STAKES / max(total / interest.min() / too_many - 1, 0.1)
    gains = np.log1p(stakes * (1 - estimates)) @ wrong + np.log1p(stakes[:, 0]) * (1 - wrong.sum())
    return float(stakes[gains.argmax(), 0]), float(gains.max())
