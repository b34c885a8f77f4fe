"""Checkouts in whole runs."""

import pytest

from tests.support.bench import DONE, shell_agent
from tests.support.git_server import git, repository

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("bench")]


@pytest.fixture(autouse=True)
def project_with_repositories(wf):
    for name in "ab":
        repository(wf.root / name, {"app.txt": "old\n"})
    wf.configure(providers={"bot": shell_agent(f'read name; echo new > "$name"; {DONE}')})


def pushed(wf, name):
    return git(wf.root / name, "diff", "--name-only", "main", "wf/new").split()


def test_each_repository_is_pushed_as_it_was_shown(wf, server):
    wf.run(
        """
        steps:
          - id: each
            for_each: [a, b]
            concurrency: 2
            steps:
              - {id: code, checkout: "{{ item }}"}
              - {id: build, agent: bot, prompt: "for-{{ item }}"}
              - {id: review, prompt: "{{ steps.build.diff }}"}
              - {id: sign, approve: Push?}
              - {id: ship, push: {branch: wf/new}}
        """,
        ends="waiting",
    )
    assert sorted(("for-a" in call.text, "for-b" in call.text) for call in server.calls) == [
        (False, True),
        (True, False),
    ]
    [tampered] = wf.root.glob(".wf/runs/*/items/*/for-b")
    tampered.with_name("sneaked").write_text("")
    assert "sneaked" in wf.resume(approve=True, ends="waiting")["steps"]["sign"]["question"]
    assert pushed(wf, "a") == ["for-a"] and not git(wf.root / "b", "branch", "--list", "wf/new")
    wf.resume(approve=True)
    assert pushed(wf, "b") == ["for-b", "sneaked"] and len(server.calls) == 2


def test_after_an_edit_the_later_steps_see_the_new_work_alone(wf):
    steps = """
        steps:
          - {id: code, checkout: a}
          - {id: begin, approve: Begin?}
          - {id: build, agent: bot, prompt: first}
          - {id: test, run: ls; touch tested}
          - {id: sign, approve: Push?}
          - {id: ship, push: {branch: wf/new}}
          - {id: patch, template: "{{ steps.build.diff }}"}
    """
    wf.run(steps, preview=True)
    wf.run(ends="waiting")
    wf.resume(approve=True, ends="waiting")
    wf.edit("first", "second")
    assert wf.resume(ends="waiting")["steps"]["test"]["output"] == "app.txt\nsecond"
    assert "+++ b/second" in wf.resume(approve=True)["output"] and pushed(wf, "a") == ["second", "tested"]


@pytest.mark.parametrize("first", ["run: ls", "checkout: a"])
def test_a_step_that_has_no_diff_can_be_read_as_a_whole(wf, first):
    steps = "{id: b, template: x}, {id: c, template: '{{ [steps.a, steps.b] }}'}"
    a, b = wf.run(f"steps: [{{id: a, {first}}}, {steps}]")["output"]
    assert ("diff" in a, "diff" in b) == ("checkout" in first, False)


def test_an_approval_before_the_checkout_is_not_about_it(wf):
    steps = """
        steps:
          - {id: begin, approve: Begin?}
          - {id: code, checkout: a}
          - {id: build, agent: bot, prompt: first}
          - {id: sign, approve: Push?}
          - {id: ship, push: {branch: wf/new}}
    """
    wf.run(steps, ends="waiting")
    wf.resume(approve=True, ends="waiting")
    assert not wf.resume(approve=True)["warnings"] and pushed(wf, "a") == ["first"]
