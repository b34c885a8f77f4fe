import json
import re
from pathlib import Path

import click
import jsonschema_rs
import pytest
import yaml
from click.testing import CliRunner

from wf_defs.cli.init_command import command
from wf_defs.spec.project import load_project

CHECKOUT = Path(__file__).parents[2]


def init(folder):
    result = CliRunner().invoke(command, [str(folder)])
    assert result.exit_code == 0, result.output
    return result.output


@pytest.fixture
def starter(tmp_path):
    init(tmp_path)
    return tmp_path


def test_says_what_it_wrote_and_what_to_type(tmp_path):
    folder = tmp_path / "new" / "my project"
    said = init(folder)
    written = {Path(name) for name in re.findall(r"^wrote +(.+)", said, re.MULTILINE)}
    assert written == {path for path in folder.rglob("*") if path.is_file()}
    assert folder / "wf.yaml" in written
    assert f"cd '{folder}'\n  wf run reviews" in said
    assert ".env" in (folder / ".gitignore").read_text().split()


def test_overwrites_nothing(tmp_path):
    (tmp_path / "wf.yaml").write_text("mine")
    (tmp_path / ".gitignore").write_text(".env.example\n")
    (tmp_path / "dagster.yaml").symlink_to("elsewhere")
    said = init(tmp_path)
    assert [(tmp_path / name).read_text() for name in ("wf.yaml", ".gitignore")] == ["mine", ".env.example\n"]
    assert not (tmp_path / "elsewhere").exists()
    assert said.count("kept") == 3 and "Add .env to" in said
    assert "wrote" not in init(tmp_path)


def test_a_file_is_no_place_for_a_project(tmp_path):
    (tmp_path / "notes").touch()
    result = CliRunner().invoke(command, [str(tmp_path / "notes")])
    assert result.exit_code == 2 and "is a file" in result.output


def test_the_starter_has_no_mistake(starter):
    assert load_project(starter).mistakes("reviews") == []


def test_one_line_swaps_the_model_for_a_hosted_one(starter):
    config = starter / "wf.yaml"
    config.write_text(re.sub(r"\n  main:.*", "", config.read_text()).replace("# main:", "main:"))
    assert [provider.type for provider in load_project(starter).config.providers.values()] == ["openai"]


@pytest.mark.parametrize("name", ["wf.yaml", "pipelines/reviews.yaml"])
def test_each_file_points_editors_at_a_schema_that_it_fits(starter, name):
    text = (starter / name).read_text()
    pointer = re.match(r"# yaml-language-server: \$schema=(.+)", text)[1]
    validator = jsonschema_rs.validator_for(json.loads(((starter / name).parent / pointer).read_bytes()))
    validator.validate(yaml.safe_load(text))
    assert not validator.is_valid({**yaml.safe_load(text), "misspelt": 1})


def test_the_checkout_shows_what_the_starter_holds(starter):
    for name in ("workspace.yaml", "dagster.yaml", "dg.toml"):
        assert (starter / name).read_text() == (CHECKOUT / name).read_text()
    assert (starter / "data/reviews.csv").read_text() == (CHECKOUT / "examples/data/reviews.csv").read_text()
    example = (CHECKOUT / "examples/reviews.yaml").read_text().replace("examples/", "")
    assert (starter / "pipelines/reviews.yaml").read_text().partition("\n")[2] == example


def test_a_misspelt_command_gets_a_suggestion(cli):
    with pytest.raises(click.UsageError) as refusal:
        cli("inti")
    assert "Did you mean 'init'" in refusal.value.format_message()
