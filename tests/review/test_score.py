"""The `score` step and its figures."""

import random

import pytest

from tests.support.pets import LABEL, SCORE
from wf_defs.spec.project import Project
from wf_defs.steps.data.score import _score
from wf_resources.errors import ItemError, UsageError
from wf_resources.scoring import sign_test, verdict


@pytest.mark.parametrize("seed", range(5))
def test_the_figures_equal_those_of_scikit_learn_and_scipy(seed):
    from scipy.stats import binomtest
    from sklearn import metrics

    chance = random.Random(seed)
    want = chance.choices("abcdef", k=300)
    got = [each if chance.random() < 0.6 and each != "a" else chance.choice("bcdefg") for each in want]
    score = _score([{"got": g, "want": w} for g, w in zip(got, want, strict=True)], ["got"], ["want"])
    labels = list(score["labels"])
    assert labels == list("abcdefg") and score["accuracy"] == pytest.approx(metrics.accuracy_score(want, got))
    theirs = metrics.precision_recall_fscore_support(want, got, labels=labels, zero_division=0)
    for name, figures in zip(("precision", "recall", "f1", "count"), theirs, strict=True):
        assert [each[name] for each in score["labels"].values()] == pytest.approx(list(figures))
    matrix = metrics.confusion_matrix(want, got, labels=labels)
    cells = {
        (w, g): matrix[i, j] for i, w in enumerate(labels) for j, g in enumerate(labels) if i != j and matrix[i, j]
    }
    assert {(each["want"], each["got"]): each["count"] for each in score["confusions"]} == cells
    assert [each["count"] for each in score["confusions"]] == sorted(cells.values(), reverse=True)
    interval = binomtest(score["correct"], 300).proportion_ci(method="wilson")
    assert (score["low"], score["high"]) == pytest.approx(tuple(interval))
    better, worse = chance.randrange(1, 40 * 10**seed), chance.randrange(40)
    assert sign_test(better, worse) == pytest.approx(binomtest(better, better + worse).pvalue)


@pytest.mark.parametrize(
    ("got", "want", "is_right"),
    [
        *[(" Cat", "cAT\u00a0", True), (1, "1.0", True), (2.50, "2.5", True), (100.0, "100", True)],
        *[(True, "TRUE", True), ("é", "e\u0301", True), (False, "false", True), (0, "0", True)],
        *[(1250, "$1,250.00", True), ("12,5", 12.5, True), ("$30", "€30", False), (125, "1,250", False)],
        *[(7, "007", False), (10, "1", False), (None, "cat", False), ("cat", " ", None), ("cat", None, None)],
    ],
)
def test_what_counts_as_the_same(got, want, is_right):
    assert verdict([got], [want]) is is_right


def test_a_failed_row_is_wrong_and_one_with_nothing_wanted_is_left_out():
    rows = [{"a": {"b": "x"}, "W": "x"}, {"a": {"b": "x"}, "W": "x", "_error": "No."}, None, {"a": {"b": "x"}, "W": ""}]
    score = _score(rows, ["a.b"], ["w"])
    assert (score["count"], score["correct"], score["wrong"]) == (3, 1, [1, 2])
    assert _score([], ["a"], ["w"])["accuracy"] is None
    with pytest.raises(ItemError, match='No row has a field "z"'):
        _score(rows, ["z"], ["w"])


def test_with_lists_of_fields_every_wanted_pair_must_agree():
    rows = [dict(zip("abcd", each, strict=True)) for each in ("xyxy", "xzxy", "xzx ")]
    score = _score(rows, ["a", "b"], ["c", "d"])
    assert (score["wrong"], score["confusions"]) == ([1], [{"want": "x / y", "got": "x / z", "count": 1}])


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (LABEL + SCORE.replace("got: pet", "got: pett"), 'Did you mean "pet"'),
        (LABEL.replace("merge: true", "") + SCORE, "needs `merge: true`"),
        (LABEL + SCORE.replace("got: pet", "got: [pet, legs]"), "as many fields"),
        (LABEL + SCORE.replace("want: truth", "want: pet"), "every row would be right"),
        (LABEL + SCORE.replace("}}", "}, expect: [output.acuracy > 0]}"), 'Did you mean "accuracy"'),
    ],
    ids=range(5),
)
def test_a_mistake_is_found_before_the_run(pets, server, text, said):
    with pytest.raises(UsageError, match=said):
        pets.run(text)
    assert not server.calls and Project(pets.root).mistakes("main")


def test_a_failed_gate_keeps_its_figure_for_dagster_and_the_list_of_runs(pets, cli, jobs):
    from dagster import DagsterEventType, DagsterInstance

    result = pets.run(LABEL + SCORE.replace("}}", "}, expect: [output.accuracy >= 0.9]}"), ends="failed")
    assert "output.accuracy is 0.7" in result["steps"]["quality"]["error"]
    (line,) = cli("runs", "--json")
    assert (line["accuracy"], line["cost_usd"]) == (0.7, result["usage"]["cost_usd"]) and "70.0%" in cli("runs")
    with DagsterInstance.get() as instance:
        kinds = {DagsterEventType.ASSET_CHECK_EVALUATION, DagsterEventType.ASSET_MATERIALIZATION}
        events = [entry.dagster_event.event_specific_data for entry in instance.all_logs(result["run_id"], kinds)]
    (check,) = (each for each in events if getattr(each, "check_name", None) == "accuracy")
    assert (check.passed, check.metadata["accuracy"].value) == (False, 0.7)
    (link,) = (
        e.materialization.metadata["rows"] for e in events if "rows" in getattr(e, "materialization", e).metadata
    )
    assert link.value == f"http://127.0.0.1:3001/#run={result['run_id']}&step=label"
