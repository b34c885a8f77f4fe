import pytest

from wf_defs.spec.project import Project
from wf_resources.errors import UsageError

AGENT = "{id: a, agent: bot, prompt: go}"


def check(folder, steps):
    folder.configure(providers={"bot": {"type": "claude"}, "chat": {"type": "openai", "model": "m"}})
    folder.pipeline(f"steps: [{steps}]")
    return Project(folder.root).pipeline("main")


@pytest.mark.parametrize(
    ("steps", "said"),
    [
        ("{id: a, run: ls, network: ['https://a.org/x']}", "is no host"),
        ("{id: a, run: ls, network: ['*']}", "network: open"),
        ("{id: a, run: ls, network: [a.org], sandbox: false}", "only the sandbox"),
        ("{id: a, agent: bot, prompt: go, access: read, sandbox: false}", "only the sandbox"),
        ("{id: a, agent: chat, prompt: go, access: read}", "only for `run` steps"),
        (AGENT + ", {id: b, run: sh $WF_PROJECT/check.sh}", "cannot reach check.sh.*sandbox: false"),
        (AGENT + ", {id: b, template: '{{ steps.a.diff }}'}", "only after a `checkout`"),
        ("{id: a, push: {branch: x}}", "needs a `checkout`"),
        ("{id: a, for_each: [1], steps: [{id: b, checkout: r}]}, {id: c, push: {branch: x}}", "same workspace"),
        ("{id: a, checkout: r}, {id: b, for_each: [1], steps: [{id: c, push: {branch: x}}]}", "same workspace"),
        (
            "{id: a, checkout: r}, {id: b, for_each: [1], steps: [{id: c, run: ls}, "
            "{id: d, run: ['{{ steps.c.diff }}']}]}",
            'step "c" has a `diff` only',
        ),
        (
            f"{{id: b, checkout: r}}, {{id: c, for_each: [1], steps: [{AGENT}]}}, {{id: d, push: {{branch: x}}}}",
            "no step can change what it pushes.*`workspace: run`",
        ),
        ("{id: a, checkout: 'ext::sh'}", "must be a path"),
        ("{id: a, checkout: r}, {id: b, push: {branch: a b}}", "cannot name a branch"),
        ("{id: a, checkout: r}, {id: b, template: '{{ steps.a.output.comit }}'}", "commit"),
    ],
)
def test_a_mistake_is_found_before_the_run(folder, steps, said):
    with pytest.raises(UsageError, match=said):
        check(folder, steps)


@pytest.mark.parametrize("workspace", ["run", "'{{ \"run\" }}'"])
def test_an_item_may_push_the_runs_checkout(folder, workspace):
    inner = f"{{id: c, push: {{branch: x}}, workspace: {workspace}}}"
    assert check(folder, f"{{id: a, checkout: r}}, {{id: b, for_each: [1], steps: [{inner}]}}")
