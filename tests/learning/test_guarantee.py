"""The cascade's statistics, on made-up vectors."""

import numpy as np
import pytest

from benchmarks.synthetic import run_cascade, synthetic
from wf_resources.learning import audit
from wf_resources.learning.cascade import UNKNOWN, Cascade, CascadeState, Goal, extended
from wf_resources.learning.classifier import Classifier
from wf_resources.learning.texts import Boilerplate

GOAL = Goal(0.95, 0.95)


@pytest.mark.parametrize("hidden_in", ["safe rows", "doubtful rows", "rows with many copies"])
def test_the_audit_cannot_expect_to_gain_on_one_error_too_many_however_wrong_its_risks_are(hidden_in):
    risks, counts, is_wrong = np.geomspace(0.2, 0.001, 1000), np.ones(1000, int), np.zeros(1000, bool)
    counts[900:905] = 10
    is_wrong[{"safe rows": slice(950, None), "doubtful rows": slice(50)}.get(hidden_in, slice(900, 905))] = True
    chance, gains, stakes = np.random.default_rng(1), [], []
    for _ in range(2500):
        rows, if_right, if_wrong = audit.draw(risks, counts, 50, 2, chance)
        gains.extend(np.expm1(np.where(is_wrong[rows], if_wrong, if_right)))
        stakes.extend(np.expm1(if_right))
    assert min(stakes) > 0.005 and abs(np.sum(gains) / np.sum(stakes)) < 0.25


@pytest.mark.parametrize("kind", ["easy", "hard", "sorted", "barely too noisy"])
def test_rows_agree_and_some_are_spared(kind):
    asked, agreed, _ = run_cascade(*synthetic(kind, 0), GOAL, 0)
    assert agreed >= 0.95 and asked < (0.35 if kind == "easy" else 0.8)


def test_batches_get_few_rounds():
    asked, agreed, rounds = run_cascade(*synthetic("hard", 0), Goal(0.95, 0.95, is_slow=True), 0)
    assert agreed >= 0.95 and asked < 0.9 and rounds <= 8


def test_random_labels_are_all_asked_about():
    vectors, labels = synthetic("easy", 0, 600)
    assert run_cascade(vectors, np.random.default_rng(0).permutation(labels) % 2, GOAL, 0)[:2] == (1, 1)


def test_a_single_label_is_learnt():
    vectors, labels = synthetic("easy", 0)
    assert run_cascade(vectors, labels * 0, GOAL, 0)[0] < 0.35


def test_a_row_with_more_copies_than_may_be_wrong_is_asked_about():
    vectors, labels = synthetic("easy", 0)
    counts, known, state = np.ones(len(labels), int), np.full((len(labels), 1), UNKNOWN), CascadeState(0)
    counts[7], labels[7] = 500, (labels[7] + 1) % 8
    cascade = Cascade(vectors.__getitem__, counts, GOAL, state)
    while not state.is_over:
        known[state.picks, 0] = labels[state.picks]
        cascade.advance(known)
    assert 7 not in state.left and len(state.left) > 600


def test_a_finished_cascade_takes_in_more_rows_but_no_fewer():
    state = CascadeState(0, is_over=True, left=np.array([0, 2]), guesses=np.array([[5], [6]]))
    rows, ones = np.array([10, 20, 30]), np.ones(4, int)
    more = extended(state, rows, ones[:3], np.array([5, 10, 20, 30]), np.array([1, 1, 1, 2]))
    assert (more.left.tolist(), more.guesses.tolist()) == ([1], [[5]])
    assert extended(state, rows, ones[:3], np.array([5, 10, 20]), ones[:3]) is None


def test_the_classifier_is_kernel_ridge_regression():
    from sklearn.kernel_ridge import KernelRidge

    vectors, labels = synthetic("hard", 0, 900)
    centred = vectors - vectors[:700].mean(axis=0)
    centred /= np.linalg.norm(centred, axis=1, keepdims=True)
    wanted = np.eye(8)[labels[:700]]
    reference = KernelRidge(alpha=0.1, kernel="rbf", gamma=1).fit(centred[:700], wanted - wanted.mean(axis=0))
    scores = reference.predict(centred[700:]) + wanted.mean(axis=0)
    guesses, margins = Classifier(vectors[:700], labels[:700, None]).guess(vectors.__getitem__, np.arange(700, 900))
    assert (guesses[:, 0] == scores.argmax(axis=1)).all()
    assert margins == pytest.approx(np.diff(np.sort(scores)[:, -2:])[:, 0], abs=1e-3)


@pytest.mark.parametrize(
    ("prompts", "own"),
    [
        (["Sort: <cards>. Go", "Sort: <cars>. Go"], ["cards", "cars"]),
        (["Rules\nA: x\nMore rules\ny\nEnd", "Rules\nA: z\nMore rules\nw\nEnd"], ["x\ny", "z\nw"]),
        (["Say: ", "Say: hi"], ["", "hi"]),
        (["same", "same"], ["", ""]),
    ],
)
def test_what_all_prompts_share_is_left_out(prompts, own):
    assert list(map(Boilerplate(prompts).inside, prompts)) == own
