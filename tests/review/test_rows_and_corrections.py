"""`wf show --rows`, `wf diff` and `wf correct`."""

import csv

import pytest

from tests.support.pets import LABEL, SCORE, write_pets
from wf_defs.spec.shapes.typed import parsed
from wf_resources.errors import UsageError

ROWS = ("show", "latest", "label", "--rows")
CORRECT = ("correct", "latest", "label")


def pets_of(rows):
    return "".join((row or {}).get("pet", "-")[0] for row in rows)


def test_the_rows_of_a_run_that_failed(pets, cli):
    pets.run(LABEL.replace("tolerate: 1", "tolerate: 0"), ends="failed")
    rows = cli(*ROWS, "--json")
    assert rows[8] == {"id": "8", "truth": "dog", "note": "note", "pet": "dog", "legs": 4} and rows[9]["_error"]
    wrong = cli(*ROWS, "--where", "item.pet != item.truth | lower", "--json")
    assert [row["id"] for row in wrong] == ["6", "7", "9"]
    assert [row["id"] for row in cli(*ROWS, "--where", "item.legs > 3 and index > 7", "--json")] == ["8"]
    assert cli(*ROWS, "--item", "6").split("\n")[1].split() == ["6", "6", "dog", "note", "cat", "4"]
    with pytest.raises(UsageError, match='Did you mean "pet"'):
        cli(*ROWS, "--where", "item.pett == 1")
    with pytest.raises(UsageError, match="These have: label"):
        cli("show", "latest", "rows", "--rows")


def test_a_diff_follows_rows_that_have_moved(pets, cli):
    first = pets.run()["run_id"]
    write_pets(pets, [10, *range(9, 0, -1)], note="edited")
    second = pets.run(overrides={"label.agent": "big"})["run_id"]
    found = cli("diff", first, second, "label", "--json")
    assert (found["same"], found["added"], found["removed"]) == (6, 1, 1)
    assert [(each["item"]["id"], pets_of([each["before"], each["after"]])) for each in found["changed"]] == [
        *[("9", "-d"), ("7", "cd"), ("6", "cd")]
    ]
    assert "3 changed, 6 the same, 1 added, 1 removed." in cli("diff", first, second, "label")


def test_a_correction_stands_in_for_the_model_until_it_is_undone(pets, cli, server):
    gated = LABEL + "  - {id: stop, python: 'tools:check', input: gate}\n"
    pets.spoil("gate")
    pets.run(gated, ends="failed")
    for item, change, said in [(6, "pet=fish", "not one of"), (6, "pett=dog", "Did you mean"), (9, "pet=dog", "legs")]:
        with pytest.raises(UsageError, match=said):
            cli(*CORRECT, "--item", str(item), "--set", change)
    cli(*CORRECT, "--item", "6", "--set", "pet= DOG")
    cli(*CORRECT, "--item", "9", "--set", "pet=dog", "--set", "legs=3")
    assert pets_of(pets.resume(ends="failed")["steps"]["label"]["output"]) == "ccccccdcdd"
    assert "by person" in cli(*ROWS, "--item", "6") and len(server.calls) == 10

    cli(*CORRECT, "--item", "6", "--undo")
    assert pets_of(pets.resume(ends="failed")["steps"]["label"]["output"]) == "ccccccccdd"
    assert pets_of(cli(*ROWS, "--json")) == "ccccccccdd"

    write_pets(pets, [9, 0], note="edited")
    assert pets.run(LABEL.replace("Row", "Animal"))["output"][0]["legs"] == 3 and len(server.calls) == 11


def test_a_step_inside_a_block_is_corrected_within_values_from_data(pets, cli):
    pets.run("""
        steps:
          - {id: kinds, template: [cat, dog]}
          - id: each
            for_each: [1, 6]
            steps:
              - {id: label, prompt: "Row {{ item }}", fields: {pet: "{{ steps.kinds.output }}", legs: integer}}
              - {id: say, template: "a {{ steps.label.output.pet }}"}
    """)
    with pytest.raises(UsageError, match="not one of"):
        cli(*CORRECT, "--item", "1", "--set", "pet=fish")
    cli(*CORRECT, "--item", "1", "--set", "pet=dog")
    cli("correct", "latest", "each", "--item", "0", "--set", "answer=a lion")
    assert pets.run()["output"] == ["a lion", "a dog"]


def test_only_what_was_edited_comes_back_from_a_sheet(pets, cli):
    def save(rows):
        with (pets.root / "sheet.csv").open("w", newline="", encoding="utf-16") as file:
            sheet = csv.DictWriter(file, [*rows[9], "mine"], delimiter="\t")
            sheet.writeheader()
            sheet.writerows(reversed(rows))

    pets.run(LABEL.replace("merge: true", "merge: guess") + SCORE.replace("got: pet", "got: guess.pet"))
    assert cli(*ROWS, "--json")[0]["guess"] == {"pet": "cat", "legs": 4}
    for name in ("sheet.xlsx", "sheet.jsonl", "sheet.csv"):
        cli(*ROWS, "--export", name)
        assert "No answer" in cli(*CORRECT, "--import", name)
    rows = list(csv.DictReader((pets.root / "sheet.csv").read_text("utf-8-sig").splitlines()))
    # The newer run answers rows 6 and 7 otherwise, which must not make them look edited.
    pets.run(overrides={"label.agent": "big"})
    rows[0]["pet"], rows[1]["legs"], rows[2]["legs"], rows[6]["pet"] = "Dog ", "3,0", "many", "CAT"
    save(rows)
    with pytest.raises(UsageError, match=r"(?s)Nothing was taken.*row 8 below the header.*many"):
        cli(*CORRECT, "--import", "sheet.csv")
    assert "corrected" not in cli(*ROWS)
    rows[2]["legs"] = "4"
    save(rows)
    assert "Kept 2 corrections" in cli(*CORRECT, "--import", "sheet.csv")
    assert "Dropped 2" in cli(*CORRECT, "--undo")
    with pytest.raises(UsageError, match="no column _row"):
        cli(*CORRECT, "--import", "pets.csv")


@pytest.mark.parametrize(
    ("typed", "schema", "value"),
    [
        ("Yes", {"type": "boolean"}, True),
        ("2,5", {"type": "number"}, 2.5),
        ("$1,250.50", {"type": "number"}, 1250.5),
        ("1,000", {"type": "number"}, "1,000"),
        (" ", {"type": ["integer", "null"]}, None),
        ("no", {"type": "string"}, "no"),
        (12, {"type": "string"}, "12"),
        ("2", {"enum": [1, 2]}, 2),
        ("A, b", {"type": "array", "items": {"enum": ["a", "b"]}}, ["a", "b"]),
        ('{"a": 1}', {"type": "object"}, {"a": 1}),
    ],
)
def test_typed_text_is_read_as_its_field_needs(typed, schema, value):
    assert parsed(typed, schema) == value


@pytest.mark.parametrize(("where", "status"), [("true", "succeeded"), ("false", "skipped")])
def test_a_where_that_is_no_expression_takes_all_rows_or_none(pets, cli, where, status):
    result = pets.run(f"steps: [{{id: a, for_each: [x, y], where: {where}, template: z}}]")
    assert result["steps"]["a"]["items"] == {status: 2}
