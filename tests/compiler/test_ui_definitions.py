"""What the UI knows before anything runs."""

import tomllib
from pathlib import Path

import dagster as dg
import pytest

from wf_defs import load_definitions

PYPROJECT = Path(__file__).parents[2] / "pyproject.toml"


def load(project):
    repository = load_definitions(project.root).get_repository_def()
    repository.load_all_definitions()
    return repository


def specs(project):
    return {"/".join(spec.key.path): spec for spec in load_definitions(project.root).resolve_all_asset_specs()}


def lineage(project):
    graph = load(project).asset_graph
    assert graph.toposorted_asset_keys
    return {
        ".".join(key.path[1:]): {".".join(parent.path[1:]) for parent in graph.get(key).parent_keys}
        for key in graph.get_all_asset_keys()
        if key.path[0] == "main"
    }


def test_lineage_follows_order_needs_and_references(project):
    project.pipeline("""
        steps:
          - {id: a, template: x, set: v}
          - {id: b, template: x, needs: []}
          - {id: c, template: "{{ steps.a.output }}"}
          - {id: d, template: "{{ vars.v }}", needs: []}
    """)
    assert lineage(project) == {"a": set(), "b": set(), "c": {"a", "b"}, "d": {"a"}}


def test_lineage_crosses_steps_that_keep_no_output(project):
    project.pipeline("""
        steps:
          - {id: a, template: x}
          - {id: b, template: x, save_output: false}
          - {id: c, template: x, save_output: false}
          - {id: d, template: x}
    """)
    assert lineage(project) == {"a": set(), "d": {"a"}}


def test_lineage_goes_into_and_out_of_a_repeat(project):
    project.pipeline("""
        steps:
          - {id: rules, template: x}
          - {id: task, template: x, needs: []}
          - id: loop
            repeat:
              max: 3
              until: steps.review.output
              steps:
                - {id: draft, template: "{{ last.review.output if last else '' }}"}
                - {id: review, template: "{{ steps.rules.output }}"}
          - {id: end, template: "{{ steps.draft.output }}"}
    """)
    assert lineage(project) == {
        "rules": set(),
        "task": set(),
        "draft": {"task"},
        "review": {"draft", "rules"},
        "loop": {"review"},
        "end": {"loop", "draft"},
    }


def test_lineage_goes_through_a_call(project):
    project.pipeline("{inputs: {x: {}}, steps: [{id: a, template: x}, {id: b, template: '{{ inputs.x }}'}]}", "child")
    project.pipeline("steps: [{id: a, template: x}, {id: sub, call: child, with: {x: '{{ input }}'}}]")
    assert lineage(project) == {"a": set(), "sub.a": {"a"}, "sub.b": {"sub.a", "a"}, "sub": {"sub.b"}}


def test_an_asset_says_what_it_is(project):
    project.pipeline("""
        steps:
          - {id: a, prompt: "Say `<b>`\\n\\n![x](y.png)", metadata: {tier: 1}}
          - {id: b, template: x, description: The summary., metadata: {file: mine}}
    """)
    a, b = (specs(project)[name] for name in ("main/a", "main/b"))
    assert (a.description, b.description) == ("`` prompt: Say `<b>` ![x](y.png) ``", "The summary.")
    assert (a.kinds, b.kinds, a.group_name) == ({"prompt", "openai"}, {"template"}, "main")
    assert (a.metadata["tier"], a.metadata["file"]) == (1, "pipelines/main.yaml")
    assert b.metadata["file"] == "mine"


@pytest.mark.parametrize(
    ("contact", "owner"),
    [
        ("data@example.com", "data@example.com"),
        ("Data Team <Data.Team@example.com>", "Data.Team@example.com"),
        ("team:data", "team:data"),
        ("#data on chat", "team:#data on chat"),
    ],
)
def test_a_contact_becomes_the_owner(project, contact, owner):
    project.pipeline(f"{{contact: '{contact}', steps: [{{id: a, template: x}}, {{id: b, template: x, contact: me}}]}}")
    assert {name: spec.owners for name, spec in specs(project).items()} == {"main/a": [owner], "main/b": ["team:me"]}


def test_a_shape_and_each_expectation_are_checks(project):
    shapes = "fields: {n: integer}, input_schema: {type: object}"
    project.pipeline(f"steps: [{{id: a, prompt: x, {shapes}, expect: [output.n > 0, output.n < 9]}}]", "a-b")
    names = ("input_shape", "shape", "expect_1", "expect_2")
    keys = load(project).asset_graph.asset_check_keys
    assert keys == {dg.AssetCheckKey(dg.AssetKey(["a-b", "a"]), name) for name in names}


@pytest.mark.parametrize(
    ("file", "old", "new", "changed"),
    [
        ("pipelines/main.yaml", "Say", "Tell", {"main/ask"}),
        ("pipelines/main.yaml", "Asks.", "Asks well.", set()),
        ("pipelines/main.yaml", "unkept", "other", {"main/code"}),
        ("pipelines/main.yaml", "inner", "other", {"main/each"}),
        ("pipelines/main.yaml", "rough", "other", {"main/draft"}),
        ("mine.py", "x + x", "x", {"main/code"}),
        ("wf.yaml", ": test", ": better", {"main/ask"}),
    ],
)
def test_an_edit_changes_the_code_version_of_what_it_bears_on(project, file, old, new, changed):
    project.write("wf.yaml", "providers: {main: {type: openai, model: test}}")
    project.write("mine.py", "def twice(x): return x + x")
    project.pipeline("""
        steps:
          - {id: ask, prompt: Say, description: Asks.}
          - {id: hidden, template: unkept, save_output: false}
          - {id: code, python: "mine:twice"}
          - {id: each, for_each: [1], steps: [{id: x, template: inner}]}
          - {id: loop, repeat: {max: 2, until: round == 1, steps: [{id: draft, template: rough}]}}
    """)
    before = specs(project)
    project.write(file, (project.root / file).read_text().replace(old, new))
    assert {key for key, spec in specs(project).items() if spec.code_version != before[key].code_version} == changed


def test_only_the_tested_release_of_dagster_is_allowed():
    """Dagster moves its private names in patch releases too."""
    assert f"dagster=={dg.__version__}" in tomllib.loads(PYPROJECT.read_text())["project"]["dependencies"]


def test_a_broken_pipeline_breaks_only_itself(project, jobs):
    project.pipeline("steps: [{id: a, template: x}]")
    project.pipeline("steps: [{id: a, promt: x}]", "bad")
    assert "    pipelines/bad.yaml:1:" in load(project).get_job("bad").description
    (failure,) = jobs.details(jobs.launch("bad", ends="FAILURE"), "STEP_FAILURE")
    assert failure.error.message.startswith("pipelines/bad.yaml:1:") and not failure.error.stack
    jobs.launch()


def test_names_that_dagster_would_confuse_stay_apart(project):
    for name in ("import", "import_", "a", "a__b", "a_", "a__c", "x_y", "__ASSET_JOB"):
        project.pipeline("steps: [{id: b, template: x}, {id: _b, template: x}, {id: c__b, template: x}]", name)
    for name in ("x y", "a__has_mistakes"):
        project.pipeline("steps: 1", name)
    sound = {job.name: "mistakes" not in (job.description or "") for job in load(project).get_all_jobs()}
    assert sound == {
        **dict.fromkeys(("import_", "import__", "a", "a__b", "a_", "a__c", "x_y"), True),
        **dict.fromkeys(("wf__ASSET_JOB", "__ASSET_JOB"), True),
        **dict.fromkeys(("x_y_", "a__has_mistakes"), False),
    }


INPUTS = """
    inputs:
      who: {type: string}
      tone: {enum: ["no", kind], default: "no"}
      mood: {enum: [up], default: null}
      size: {type: integer, enum: [1, 2], default: 1}
      share: {type: number, default: 4}
      tags-é: {type: array, default: [{b: 1}]}
      map: {type: object, default: {z: 1, a: 2}}
    steps: [{id: a, template: "Got {{ inputs }}"}]
"""


@pytest.mark.parametrize("inputs", [{}, {"who": 1}, {"who": "x", "tone": "rude"}, {"who": "x", "other": 1}])
def test_the_launchpad_refuses_wrong_inputs(project, inputs):
    project.pipeline(INPUTS)
    with pytest.raises(dg.DagsterInvalidConfigError):
        dg.validate_run_config(load(project).get_job("main"), {"inputs": inputs})


def test_defaults_sent_back_by_the_launchpad_read_as_they_were_written(project, jobs):
    project.pipeline(INPUTS)
    run = jobs.launch(inputs={"who": "x", "map": {"a": 2, "z": 1}, "share": 4.0, "mood": None}, limit=None)
    assert jobs.materialized(run)[0][1]["preview"] == (
        'Got {"who": "x", "tone": "no", "mood": null, "size": 1, "share": 4, "tags-é": [{"b": 1}], '
        '"map": {"z": 1, "a": 2}}'
    )


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ({"inputs": {"who": "x", "size": 3}}, 'Input "size" cannot be 3'),
        ({"inputs": {"who": "x"}, "limit": -1}, "`limit` must be 1 or more"),
        ({"inputs": {"who": "x"}, "resume": {"run": "nothing"}}, 'There is no run "nothing"'),
    ],
)
def test_a_mistake_found_at_the_start_shows_without_a_stack(project, jobs, config, cause):
    project.pipeline(INPUTS)
    (failure,) = jobs.details(jobs.launch(**config, ends="FAILURE"), "PIPELINE_FAILURE")
    assert failure.error.message.startswith(cause)
    assert not (failure.error.stack or failure.error.cause or failure.error.context)


def test_a_pipeline_with_a_mistake_has_a_sensor_that_says_so_in_short_lines(project):
    project.pipeline("triggers: [{cron: '@daily'}]\nsteps: [{id: a, templat: x}]")
    repository = load(project)
    sensor = repository.get_sensor_def("main__has_mistakes")
    first = sensor.evaluate_tick(dg.build_sensor_context())
    assert len(first.run_requests) == 1
    reason = sensor.evaluate_tick(dg.build_sensor_context(cursor=first.cursor)).skip_message
    assert "triggers are off" in reason
    description = repository.get_job("main").description
    assert "CANNOT RUN" in description and max(map(len, f"{description}\n{reason}".splitlines())) < 100
