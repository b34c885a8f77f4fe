"""Made-up vectors with labels, and a cascade whose model is those labels."""

import numpy as np

from wf_resources.learning.arrays import Array
from wf_resources.learning.cascade import UNKNOWN, Cascade, CascadeState, Goal

KINDS = ("easy", "hard", "noisy", "sorted", "barely too noisy")
_CLASSES, _DIMENSIONS = 8, 32
_SPREAD = {"hard": 2.0, "sorted": 1.4}
_NOISE = {"noisy": 0.1, "barely too noisy": 0.062}
"""The share of labels that are wrong at random, and so also where a classifier is most sure."""


def synthetic(kind: str, seed: int, count: int = 1000) -> tuple[Array, Array]:
    chance = np.random.default_rng(seed)
    labels, spread = chance.integers(_CLASSES, size=count), np.full((count, 1), _SPREAD.get(kind, 0.7))
    if kind == "sorted":
        labels.sort()
        spread *= np.linspace(0.3, 1.7, count)[:, None]
    vectors = chance.normal(size=(_CLASSES, _DIMENSIONS))[labels] + spread * chance.normal(size=(count, _DIMENSIONS))
    wrong = chance.permutation(count)[: int(count * _NOISE.get(kind, 0))]
    labels[wrong] = (labels[wrong] + chance.integers(1, _CLASSES, size=len(wrong))) % _CLASSES
    return (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float32), labels


def run_cascade(vectors: Array, labels: Array, goal: Goal, seed: int) -> tuple[float, float, int]:
    """The share of rows that are asked about, the share that agree, and the number of rounds."""
    state, known, count = CascadeState(seed), np.full((len(labels), 1), UNKNOWN), len(labels)
    cascade = Cascade(vectors.__getitem__, np.ones(count, int), goal, state)
    while not state.is_over:
        known[state.picks, 0] = labels[state.picks]
        cascade.advance(known)
    wrong = np.count_nonzero(state.guesses.ravel() != labels[state.left])
    return (count - len(state.left)) / count, (count - int(wrong)) / count, state.rounds
