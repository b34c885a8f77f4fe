"""The `score` step and its figures."""

import random
from contextlib import closing

import pytest

from tests.support.pets import LABEL, SCORE, write_pets
from wf_defs.spec.project import Project
from wf_defs.steps.data.score import _score
from wf_resources.errors import ItemError, UsageError
from wf_resources.scoring import Rules, sign_test
from wf_resources.storage.corrections import Correction, Corrections, Given


@pytest.mark.parametrize("seed", range(5))
def test_the_figures_equal_those_of_scikit_learn_and_scipy(seed):
    from scipy.stats import binomtest
    from sklearn import metrics

    chance = random.Random(seed)
    want = chance.choices("abcdef", k=300)
    got = [each if chance.random() < 0.6 and each != "a" else chance.choice("bcdefg") for each in want]
    score = _score([{"got": g, "want": w} for g, w in zip(got, want, strict=True)], Rules(["got"], ["want"]))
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
        *[({"a": 1, "b": [12.0]}, {"b": [12], "a": "1"}, True), ({"a": 1}, '{"a": 1.0}', True), ({"a": 1}, {}, False)],
        *[("1250.5", "1,250.50", True), ("1.250", "1,250", False), (["a", "b"], "A, b", True), ([1, 2], [2, 1], False)],
        *[(7, "007", False), (10, "1", False), (None, "cat", False), ("cat", " ", None), ("cat", None, None)],
    ],
)
def test_what_counts_as_the_same(got, want, is_right):
    assert Rules(["g"], ["w"]).mark([got], [want]).right is is_right


@pytest.mark.parametrize(
    ("got", "want", "rules", "is_right"),
    [
        *[(10.01, 10, {"tolerance": 0.01}, True), (10.02, "10", {"tolerance": 0.01}, False)],
        *[(101, 100, {"tolerance": "1%"}, True), (102, 100, {"tolerance": {"g": "1%"}}, False)],
        *[(["a", "b", "a"], ["B", "a"], {"any_order": True}, True), (["a"], ["a", "b"], {"any_order": True}, False)],
        *[(None, "", {"blank": "none"}, True), ([], None, {"blank": "none"}, True), (0, "", {"blank": "none"}, False)],
    ],
)
def test_what_the_rules_change(got, want, rules, is_right):
    assert Rules(["g"], ["w"], **rules).mark([got], [want]).right is is_right


def test_false_matches_count_once_a_blank_is_said_to_mean_none():
    rows = [{"m": m and {"id": m}, "w": w} for m, w in [("x", "x"), ("x", ""), ("y", ""), (None, ""), (None, "z")]]
    with pytest.raises(ItemError, match=r"Row 1 has a blank.*blank: none"):
        _score(rows, Rules(["m.id"], ["w"]), ["w"])
    score = _score([*rows, {"w": "", "_error": "No."}], Rules(["m.id"], ["w"], blank="none"))
    assert [score[name] for name in ("correct", "precision", "recall", "f1")] == [2, 1 / 3, 1 / 2, 2 / 5]
    assert _score(rows, Rules(["m.id"], ["w"], blank="skip"))["skipped"] == 3


ASK = "prompt: 'Row {{ item.id }}', fields: {pet: [cat, dog], legs: integer}, retries: 0"
ROWS = "steps:\n  - {id: rows, read: pets.csv}\n"
EACH = "for_each: steps.rows.output, tolerate: 1"
BLOCK = f"  - {{id: each, {EACH}, merge: true, steps: [{{id: label, {ASK}}}]"
AFTER = "  - {id: next, for_each: steps.label.output, "


@pytest.mark.parametrize(
    ("text", "step"),
    [
        (LABEL + SCORE, "label"),
        (LABEL + AFTER + "template: {says: '{{ item.pet }}'}, merge: true}\n" + SCORE.replace("pet", "says"), "label"),
        (LABEL + AFTER + "prompt: 'Row 1 {{ item.pet }}', merge: more}\n" + SCORE, "label"),
        (LABEL + "  - {id: next, python: 'tools:backwards'}\n" + SCORE, "label"),
        (ROWS + BLOCK + "}\n" + SCORE, "label"),
        (ROWS + BLOCK + ", output: {pet: '{{ steps.label.output.pet }}', legs: 4}}\n" + SCORE, "each"),
        (
            ROWS + f"  - {{id: label, {EACH}, {ASK}}}\n"
            "  - {id: both, for_each: steps.rows.output, merge: a, template: '{{ steps.label.output[index] }}'}\n"
            + SCORE.replace("pet", "a.pet"),
            "label",
        ),
    ],
    ids=["merged", "template", "prompt", "function", "in a block", "a block", "by index"],
)
def test_a_score_counts_the_models_own_answer_to_a_corrected_row(pets, cli, server, text, step):
    pets.write("tools.py", "def backwards(rows):\n    return rows[::-1]\n")
    pets.run(text)
    for item, pet in [("0", "cat"), ("6", "dog"), ("9", "dog")]:
        cli("correct", "latest", step, "--item", item, "--set", f"pet={pet}", "--set", "legs=4")
    for result in (
        pets.run(),
        pets.resume(from_step="quality"),
        pets.run(text.replace("'Row {", "'Pet {").replace('"Row', '"Pet')),
    ):
        assert (result["output"]["accuracy"], result["output"]["corrected"]) == (0.7, 3)
        rows = result["steps"]["each" if "each," in text else "label"]["output"]
        assert [row["pet"] for row in rows[6:]] == ["dog", "cat", "dog", "dog"]
    assert "Pet 6" in [call.text for call in server.calls]


def test_a_score_stops_where_the_models_own_answer_cannot_be_followed(pets, cli):
    pets.write("tools.py", "def loud(row):\n    return {'says': row['pet'].upper()}\n")
    pets.run(LABEL + AFTER + "python: 'tools:loud', merge: true}\n" + SCORE.replace("pet", "says"))
    cli("correct", "latest", "label", "--item", "6", "--set", "pet=dog")
    assert 'step "next" has used corrected answers' in pets.run(ends="failed")["steps"]["quality"]["error"]
    parts = "  - {id: parts, for_each: ['{{ steps.label.output }}'], steps: [{id: s, score: {got: pet, want: truth}}]}"
    assert 'step "parts" has used corrected' in pets.run(LABEL + parts, ends="failed")["steps"]["parts"]["error"]
    through_file = "  - {id: save, write: saved.jsonl}\n  - {id: back, read: saved.jsonl}\n"
    result = pets.run(LABEL + through_file + SCORE, ends="failed")
    assert 'step "save" has used corrected' in result["steps"]["quality"]["error"]


def test_a_score_in_a_called_pipeline_or_a_selection_measures_the_model_too(pets, cli):
    judge = "{id: quality, input: '{{ inputs.rows }}', score: {got: pet, want: truth}}"
    pets.write("pipelines/judge.yaml", f"inputs: {{rows: {{type: array}}}}\nsteps: [{judge}]")
    pets.run(LABEL + "  - {id: judged, call: judge, with: {rows: '{{ steps.label.output }}'}}")
    cli("correct", "latest", "label", "--item", "6", "--set", "pet=dog")
    assert pets.run()["output"]["accuracy"] == 0.7
    pets.run(LABEL + SCORE)
    assert pets.run(only="quality")["steps"]["quality"]["output"]["accuracy"] == 0.7


def test_many_rows_that_only_people_could_answer_stop_nothing(pets, server):
    server.respond = lambda call: "No idea."
    write_pets(pets, range(40))
    given = (Given(read=("id",), item={"id": number}) for number in range(40))
    with closing(Corrections(pets.root)) as kept:
        kept.change(
            "main", "label", None, [Correction(row="", output={"pet": "cat", "legs": 4}, given=g) for g in given]
        )
    score = pets.run(LABEL + "    concurrency: 1\n" + SCORE)["output"]
    assert (score["count"], score["correct"], score["corrected"]) == (40, 0, 40)


def test_corrections_of_the_wanted_values_count(pets, cli):
    pets.run(LABEL + SCORE.replace("got: pet, want: truth", "got: truth, want: pet"))
    cli("correct", "latest", "label", "--item", "6", "--set", "pet=dog")
    assert pets.run()["output"]["wrong"] == [7]


def test_a_failed_row_is_wrong_and_one_with_nothing_wanted_is_left_out():
    rows = [{"a": {"b": "x"}, "W": "x"}, {"a": {"b": "x"}, "W": "x", "_error": "No."}, None, {"a": {"b": "x"}, "W": ""}]
    score = _score(rows, Rules(["a.b"], ["w"]))
    assert (score["count"], score["correct"], score["wrong"]) == (3, 1, [1, 2])
    assert _score([], Rules(["a"], ["w"]))["accuracy"] is None
    with pytest.raises(ItemError, match='No row has a field "z"'):
        _score(rows, Rules(["z"], ["w"]))


def test_with_lists_of_fields_every_wanted_pair_must_agree():
    rows = [dict(zip("abcd", each, strict=True)) for each in ("xyxy", "xzxy", "xzx ")]
    score = _score(rows, Rules(["a", "b"], ["c", "d"]))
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
    assert link.value.startswith(f"http://127.0.0.1:3001/#run={result['run_id']}&step=label&token=")


def test_a_failed_row_that_passed_by_the_step_which_names_its_label_is_wrong():
    rows = [{"g": "a", "w": "a"}, {"truth": "b", "_error": "Refused."}]
    assert _score(rows, Rules(["g"], ["w"]))["wrong"] == [1]
    assert _score([*rows, {"g": "a"}], Rules(["g"], ["w"]))["skipped"] == 2


def test_with_no_examples_there_is_no_figure_for_copying_the_nearest(pets):
    assert pets.run(LABEL + "    examples: {from: corrections, by: id}\n" + SCORE)["output"]["nearest"] is None
