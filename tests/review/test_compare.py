"""`wf compare`."""

import pytest
from click.testing import CliRunner

from tests.support.pets import LABEL, SCORE, write_pets
from wf_defs.cli import wf as commands
from wf_defs.review import comparisons
from wf_defs.review.trials import variants
from wf_resources.errors import UsageError

BOTH = ("compare", "main", "--vary", "label.agent=main", "--vary", "label.agent=big")


@pytest.fixture(autouse=True)
def _keep_this_process_as_it_is(pets, monkeypatch):
    from wf_defs.spec.project import load_project

    monkeypatch.setattr("wf_defs.cli.compare_command.open_project", lambda: load_project(pets.root))


def test_several_keys_make_every_combination():
    found = variants(["a.x=1", "b.y=Say {{ item }}", "a.x=2", "a.x=1"])
    assert found == [{"a.x": 1, "b.y": "Say {{ item }}"}, {"a.x": 2, "b.y": "Say {{ item }}"}]


def test_trials_are_scored_and_priced_and_change_nothing_real(pets, cli, server):
    gate = SCORE.replace("}}", "}, expect: [output.accuracy >= 0.9]}")
    pets.run(
        LABEL + "  - {id: save, write: out.csv}\n" + gate.replace("{id", "{input: '{{ steps.label.output }}', id"),
        ends="failed",
    )
    pets.write(
        "pipelines/main.yaml",
        (pets.root / "pipelines/main.yaml").read_text() + "  - {id: send, python: 'tools:note'}\n",
    )
    cli("correct", "latest", "label", "--item", "6", "--set", "pet=dog")
    saved = (pets.root / "out.csv").read_bytes()
    small, big = cli(*BOTH, "--json")
    assert (small["accuracy"], big["accuracy"], big["better"], big["worse"]) == (0.7, 1, 3, 0)
    assert big["set"] == {"label.agent": "big"} and big["cost_usd"] > 8 * small["cost_usd"] > 0
    assert (pets.root / "out.csv").read_bytes() == saved and pets.notes == []
    (kept,) = comparisons.described(pets.root, [big["run_id"]])
    assert kept["trials"][1]["finding"] == "could be chance (p = 0.25)"


def test_without_a_score_step_the_corrections_are_what_is_wanted(pets, cli, server):
    pets.run(LABEL)
    with pytest.raises(UsageError, match="Nothing says which answers"):
        cli(*BOTH)
    cli("correct", "latest", "label", "--item", "6", "--set", "pet=dog")
    cli("correct", "latest", "label", "--item", "0", "--set", "pet=cat")
    with pytest.raises(UsageError, match="nobody"):
        cli(*BOTH, "--vary", "label.agent=nobody")
    assert len(server.calls) == 10
    _, small, big, _ = cli(*BOTH).splitlines()
    assert "50.0%" in small and "100.0%" in big and "+1 -0" in big


def test_the_check_fails_only_a_trial_that_is_worse_by_more_than_chance(pets, cli, server):
    server.respond = lambda call: {"pet": "cat" if call.body["model"] == "big" else "dog", "legs": 4}
    write_pets(pets, range(6))
    cli(*BOTH, "--check")
    backwards = ["compare", "main", "--vary", "label.agent=big", "--vary", "label.agent=main", "--check"]
    done = CliRunner().invoke(commands, backwards)
    assert done.exit_code == 1 and "Trial 2 fails the check: worse by more than chance" in done.output
    assert not comparisons.fails_check({"p_value": 0.25, "better": 0, "worse": 3})
