"""Dagster's own commands, in a project that `wf init` made."""

import pytest

pytestmark = pytest.mark.slow


@pytest.fixture
def starter(project, tmp_path):
    project.wf("init")
    project.pipeline("{inputs: {who: {}}, steps: [{id: a, prompt: 'Greet {{ inputs.who }}'}]}")
    project.write("config.yaml", "inputs: {who: all}")
    # dg heeds no dagster.yaml of the project's, and keeps a usage log in the home folder.
    project.env.update(DAGSTER_DISABLE_TELEMETRY="1", HOME=str(tmp_path))
    return project


@pytest.mark.parametrize("command", ["dg launch --job main", "dagster job execute -m wf_defs.definitions -j main"])
def test_a_launch_is_a_run_of_wf(starter, command):
    starter.execute(*command.split(), "--config", "config.yaml")
    assert starter.json("show")["output"] == "echo: Greet all"
