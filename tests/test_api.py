import logging
import math
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from pathlib import Path

import dagster as dg
import pytest

import wf_defs
from tests.support.project import Folder
from wf_defs import UsageError, load_definitions, resume_run, run_pipeline


def test_the_public_names():
    assert wf_defs.__all__ == [
        "UsageError",
        "WfError",
        "ask",
        "ask_async",
        "load_definitions",
        "resume_run",
        "run_pipeline",
    ]


def test_a_run_returns_what_the_command_prints(wf, capfd):
    wf.pipeline("{inputs: {who: {}}, steps: [{id: a, prompt: 'Greet {{ inputs.who }}'}]}")
    result = run_pipeline("main", {"who": "all"}, project=str(wf.root))
    assert result["output"] == "echo: Greet all" and capfd.readouterr() == ("", "")
    assert result == wf.folder.json("show")


def test_the_project_is_found_from_the_working_directory(wf, monkeypatch):
    wf.pipeline("steps: [{id: a, template: x}]")
    monkeypatch.delenv("WF_PROJECT", raising=False)
    monkeypatch.chdir(wf.root / "pipelines")
    assert run_pipeline("main")["output"] == "x"


def test_a_failure_is_a_result_and_can_be_resumed(wf):
    wf.pipeline("steps: [{id: a, python: 'tools:check', input: a}, {id: gate, approve: 'Sure?'}]")
    wf.spoil("a")
    failed = run_pipeline("main", project=wf.root)
    assert failed["status"] == "failed" and "a is broken" in failed["errors"][0]["message"]
    wf.mend("a")
    assert resume_run(failed["run_id"], project=wf.root)["status"] == "waiting"
    assert resume_run(project=wf.root, approve=True, note="Yes.")["output"] == {"approved": True, "note": "Yes."}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"name": "mian"}, 'Did you mean "main"'),
        ({"inputs": {"who": 1}}, 'no input "who"'),
        ({"limit": 0}, "`limit` must be 1 or more"),
        ({"limit": "3"}, "`limit` must be 1 or more"),
        (
            {"inputs": {"who": [date(2026, 1, 1)]}},
            'Input "who" must be JSON data, a data frame or a path: it holds a date',
        ),
        ({"inputs": {"who": math.nan}}, 'Input "who" must be JSON data'),
        ({"inputs": "who"}, "`inputs` must map"),
        ({"project": "nowhere"}, "is not a folder"),
    ],
)
def test_a_mistake_raises_and_sends_nothing(wf, server, arguments, cause):
    wf.pipeline("steps: [{id: a, prompt: hi}]")
    with pytest.raises(UsageError, match=cause):
        run_pipeline(**{"name": "main", "project": wf.root, **arguments})
    assert not server.calls


@pytest.mark.parametrize(
    ("kind", "given", "seen"),
    [
        ("string", Path("data/a.csv"), '"data/a.csv"'),
        ("array", (None, 1), "[null, 1]"),
        ("object", {2: "b", "a": None}, '{"2": "b", "a": null}'),
        ("integer", 2.0, "2"),
        ("number", 2**63 + 1, str(2**63 + 1)),
    ],
)
def test_an_input_arrives_as_the_json_that_it_stands_for(wf, kind, given, seen):
    wf.pipeline(f"{{inputs: {{x: {{type: {kind}}}}}, steps: [{{id: a, template: '{{{{ inputs.x | tojson }}}}'}}]}}")
    assert wf.run(inputs={"x": given})["output"] == seen


def test_only_true_approves(wf):
    wf.run("steps: [{id: gate, approve: 'Sure?'}]", ends="waiting")
    with pytest.raises(UsageError, match="True or False"):
        wf.resume(approve="no")


def test_runs_on_several_threads(wf):
    wf.pipeline("{inputs: {who: {}}, steps: [{id: a, prompt: '{{ inputs.who }}'}]}")
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda who: wf.run(inputs={"who": who}), "abcdefgh"))
    assert [result["output"] for result in results] == [f"echo: {who}" for who in "abcdefgh"]


def test_the_callers_log_stays_open(wf, tmp_path):
    handler = logging.FileHandler(tmp_path / "log", "w")
    wf.run("steps: [{id: a, template: x}]")
    handler.handle(logging.makeLogRecord({"msg": "afterwards"}))
    handler.close()
    assert (tmp_path / "log").read_text() == "afterwards\n"


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ("bogus: 1", 'unexpected config entry "bogus" at the root.$'),
        ("storage: 3", "Dagster cannot use dagster.yaml"),
        ("storage: {postgres: {postgres_url: {env: TEST_UNSET}}}", '(?s)"TEST_UNSET" which is not set(?!.*File ")'),
    ],
)
def test_a_mistake_in_dagster_yaml_raises(wf, monkeypatch, settings, cause):
    monkeypatch.delenv("DAGSTER_HOME")
    wf.write("dagster.yaml", settings)
    with pytest.raises(UsageError, match=cause):
        wf.run("steps: [{id: a, template: x}]")


def test_a_dagster_home_that_is_missing_is_named(wf, monkeypatch, tmp_path):
    monkeypatch.setenv("DAGSTER_HOME", str(tmp_path / "nowhere"))
    with pytest.raises(UsageError, match=r"DAGSTER_HOME is .*nowhere, which is not a folder"):
        wf.run("steps: [{id: a, template: x}]")


def test_a_broken_wf_yaml_raises(folder):
    folder.configure(provders={})
    with pytest.raises(UsageError, match=r"wf\.yaml:2:"):
        load_definitions(folder.root)


def merged_job(first, second, name):
    @dg.asset(deps=[dg.AssetKey(["main", "a"])])
    def report():
        return 1

    resources = {"io_manager": dg.InMemoryIOManager(), "secrets": "theirs", "journal": "theirs"}
    own = dg.Definitions(assets=[report], resources=resources, executor=dg.multiprocess_executor)
    merged = dg.Definitions.merge(own, load_definitions(first), load_definitions(second))
    dg.Definitions.validate_loadable(merged)
    return merged.resolve_job_def(name)


def test_two_projects_merge_into_a_dagster_project(wf, jobs, tmp_path):
    other = Folder(tmp_path / "other")
    for folder, name in ((wf.folder, "main"), (other, "second")):
        folder.write("words.py", f"def say(_):\n    return 'from {name}'")
        folder.pipeline("{triggers: [{cron: '@daily'}], steps: [{id: a, python: 'words:say', expect: output}]}", name)
    for folder, name in ((wf.folder, "main"), (other, "second")):
        job = dg.build_reconstructable_job(__name__, "merged_job", (str(wf.root), str(other.root), name))
        with dg.execute_job(job, jobs.instance) as result:
            assert result.success
        assert folder.json("show")["output"] == f"from {name}"


def test_execute_in_process_says_what_to_use(wf):
    wf.pipeline("steps: [{id: a, template: x}]")
    with pytest.raises(dg.Failure, match="run_pipeline"):
        load_definitions(wf.root).resolve_job_def("main").execute_in_process()
