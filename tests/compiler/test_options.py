"""`only`, `set` and `sample`, from the command line and the Launchpad."""

import pytest

from wf_defs.engine.runs.options import Options
from wf_defs.execution.admission import admit, planned
from wf_defs.spec.overrides import parse_overrides
from wf_defs.spec.project import load_project
from wf_resources.errors import UsageError

NESTED = """
    steps:
      - {id: a, template: one, metadata: &shared {k: 1}}
      - {id: loop, repeat: {max: 2, until: true, steps: [{id: inner, template: two, metadata: *shared}]}}
      - {id: sub, call: other}
"""


def steps_with(project, overrides):
    project.pipeline(NESTED)
    project.pipeline("steps: [{id: a, template: three}]", "other")
    return planned(load_project(project.root), "main", Options(overrides=overrides))[1].steps


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("3", 3),
        ("[a, b]", ["a", "b"]),
        ("{n: integer}", {"n": "integer"}),
        ("'3'", "3"),
        ("null", None),
        ("Ticket #1 = {{ item }}", "Ticket #1 = {{ item }}"),
        ("{{ item }}!", "{{ item }}!"),
        ("{{ item }}", "{{ item }}"),
        ("Label: {{ item }}", "Label: {{ item }}"),
        ("Label: the text {{ item }}", "Label: the text {{ item }}"),
        ("# Title", "# Title"),
    ],
)
def test_a_value_is_yaml_or_a_template(text, value):
    assert parse_overrides([f"a.prompt={text}"]) == {"a.prompt": value}


@pytest.mark.parametrize(
    ("target", "step"), [("a", "a"), ("inner", "inner"), ("loop.inner", "inner"), ("sub.a", "sub.a")]
)
def test_an_override_changes_its_step_alone(project, target, step):
    steps = steps_with(project, {f"{target}.metadata.k": 2})
    assert [name for name, each in steps.items() if each.metadata.get("k") == 2] == [step]


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"iner.template": "x"}, 'Did you mean "inner"'),
        ({"a": "x"}, "write STEP.KEY=VALUE"),
        ({"a.retrys": 1}, "with --set a.retrys"),
        ({"a.retrys": None}, "retrys"),
        ({"a.template": "{{ steps.nope.output }}"}, "nope"),
        ({"a.template.x": 1}, "not a mapping"),
        ({"loop.repeat.max": 0}, "with --set loop.repeat.max"),
    ],
)
def test_an_override_is_checked_like_the_file(project, overrides, message):
    with pytest.raises(UsageError, match=message):
        steps_with(project, overrides)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"sample": 0}, "1 or more"), ({"sample": 1, "limit": 1}, "Give one"), ({"only": ["b"]}, 'no step "b"')],
)
def test_bad_options_are_refused(project, options, message):
    project.pipeline("steps: [{id: a, template: one}]")
    loaded, plan = planned(load_project(project.root), "main", Options())
    with pytest.raises(UsageError, match=message):
        admit(loaded, plan, Options(**options), loaded.secrets())


@pytest.mark.parametrize(
    ("given", "mistake"),
    [
        ("{{ run.date }}.csv", None),
        ("{{ run.id }}", "run.id"),
        ("{{ inputs.day }}", "inputs.day"),
        ("{{ a b }}", "day"),
    ],
)
def test_a_triggers_inputs_may_use_the_date_alone(project, given, mistake):
    trigger = f"triggers: [{{cron: '@daily', inputs: {{day: '{given}'}}}}]"
    project.pipeline(f"inputs: {{day: string}}\n{trigger}\nsteps: [{{id: a, template: x}}]")
    found = [each.message for each in load_project(project.root).mistakes("main")]
    assert [mistake in message for message in found] == [True] * bool(mistake)


BLOCK = "steps: [{id: each, for_each: [1], steps: [{id: inner, prompt: hi}]}, {id: other, template: x, needs: []}]"


def test_a_step_that_items_go_through_can_be_set_but_not_done_alone(project):
    project.pipeline(BLOCK)
    options = Options(only=["inner"], overrides={"inner.prompt": "ho", "each.inner.retries": 2})
    loaded, plan = planned(load_project(project.root), "main", options)
    assert (plan.steps["inner"].prompt, plan.steps["inner"].retries) == ("ho", 2)
    with pytest.raises(UsageError, match='Name "each"'):
        admit(loaded, plan, options, loaded.secrets())


def test_only_the_steps_that_are_done_need_their_keys(project):
    project.pipeline(BLOCK)
    loaded, plan = planned(load_project(project.root), "main", Options())
    admit(loaded, plan, Options(only=["other"]), loaded.secrets())
    with pytest.raises(UsageError, match="TEST_API_KEY"):
        admit(loaded, plan, Options(), loaded.secrets())


@pytest.mark.slow
def test_only_and_set_hold_through_a_resume(project):
    project.pipeline(
        """
        steps:
          - {id: a, run: echo >> "$LOG"; echo a, parse: text, sandbox: false, env: {LOG: "LOGFILE"}}
          - {id: b, template: "{{ steps.a.output }}b"}
          - {id: c, template: c}
    """.replace("LOGFILE", str(project.root / "log"))
    )
    first = project.run("--only", "b", "--set", "b.template={{ steps.a.output | trim }}!")
    assert [step["output"] for step in first["steps"].values()][1:] == ["a!", None]
    again = project.json("resume", "--from", "b")
    assert [step["output"] for step in again["steps"].values()][1:] == ["a!", None]
    assert project.run("--only", "b")["steps"]["b"]["status"] == "succeeded"
    assert (project.root / "log").read_text() == "\n"
