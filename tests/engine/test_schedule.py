"""Plan and Schedule, on random pipelines with random outcomes."""

import itertools

from hypothesis import given, settings
from hypothesis import strategies as st

from wf_defs.engine.plans.plan import Plan
from wf_defs.engine.plans.schedule import Schedule
from wf_defs.spec.pipeline import Pipeline
from wf_defs.spec.steps import CallStep, RepeatStep, TemplateStep
from wf_defs.spec.steps.control import Rounds

SELDOM = st.sampled_from([False, False, False, True])


def step(name, **keys):
    return TemplateStep(id=name, template="", **keys)


def repeat(name, steps, rounds, **keys):
    return RepeatStep(id=name, repeat=Rounds(steps=steps, until=True, max=rounds), **keys)


def plan_of(*steps, **called):
    return Plan(Pipeline(name="main", steps=list(steps)), lambda name: Pipeline(name=name, steps=called[name]))


@st.composite
def plans(draw):
    numbers, called = itertools.count(), {}

    def steps(depth):
        made = []
        for _ in range(draw(st.integers(1, 4 - depth))):
            name, above = f"s{next(numbers)}", [each.id for each in made]
            needs = draw(st.none() | st.lists(st.sampled_from(above), unique=True)) if above else None
            keys = {"needs": needs, "always": draw(SELDOM), "continue_on_error": draw(SELDOM)}
            kind = draw(st.sampled_from(["step", "step", "repeat", "call"])) if depth < 2 else "step"
            if kind == "repeat":
                made.append(repeat(name, steps(depth + 1), draw(st.integers(1, 3)), **keys))
            elif kind == "call":
                called[name] = steps(depth + 1)
                made.append(CallStep(id=name, call=name, **keys))
            else:
                made.append(step(name, **keys))
        return made

    return plan_of(*steps(0), **called)


def goes_on(node):
    return node.role != "until" and node.step.continue_on_error


def play(plan, chance, outcomes):
    """Settles running nodes in a random order. Returns `(node, verdict or outcome)` in the order of events."""
    schedule, running, log = Schedule(plan, goes_on), [], []
    while True:
        due = list(schedule.due())
        log += due
        running += [node for node, verdict in due if verdict == "run"]
        if not running:
            return log
        node = running.pop(chance.randrange(len(running)))
        possible = {"step": outcomes, "start": set(outcomes) - {"waiting"}}.get(node.role, {"succeeded", "failed"})
        outcome = chance.choice([each for each in outcomes if each in possible])
        schedule.settle(node, outcome, another_round=node.role == "until" and chance.random() < 0.6)
        log.append((node, f"ended {outcome}"))


def is_always(node):
    return node.step.always or any(block.end.step.always for block in node.enclosing())


MIXED = ["succeeded"] * 5 + ["failed", "skipped"]
many = settings(max_examples=120)


@many
@given(plans(), st.randoms(use_true_random=True))
def test_each_node_gets_one_verdict_after_all_that_it_waits_for(plan, chance):
    judged, over = [], set()
    for node, what in play(plan, chance, MIXED):
        if not what.startswith("ended"):
            assert over.issuperset(node.waits_for)
            judged.append(node.key)
        if what != "run":
            over.add(node)
    assert sorted(judged) == sorted(plan.nodes)


@many
@given(plans(), st.randoms(use_true_random=True))
def test_after_a_failure_only_always_steps_start_and_open_blocks_close(plan, chance):
    has_failed, started = False, set()
    for node, what in play(plan, chance, MIXED):
        if what == "run":
            started.add(node)
            assert node.block.start in started if node.role == "end" else not has_failed or is_always(node)
        elif what == "ended failed":
            has_failed |= not (goes_on(node) or any(goes_on(block.end) for block in node.enclosing()))
    assert started.issuperset(node for node in plan.root.nodes.values() if node.step.always and not node.block)


@many
@given(plans(), st.randoms(use_true_random=True))
def test_with_no_failure_no_step_is_left_out(plan, chance):
    log = play(plan, chance, ["succeeded"])
    assert {verdict for _, verdict in log} <= {"run", "ended succeeded", "unused"}
    assert {node.name for node, verdict in log if verdict == "run"} >= set(plan.steps)


@many
@given(plans(), st.randoms(use_true_random=True))
def test_nothing_passes_a_gate_that_waits(plan, chance):
    log = play(plan, chance, ["succeeded", "succeeded", "waiting"])
    gates = [node for node, what in log if what == "ended waiting"]
    behind = plan.downstream([node for node in plan.nodes.values() if set(node.waits_for) & set(gates)])
    assert {node for node, _ in log} == set(plan.nodes.values()) - behind


def test_after_a_cancel_not_even_an_always_step_starts():
    schedule = Schedule(plan_of(step("work"), step("tidy", always=True)), goes_on)
    [(work, _)] = schedule.due()
    schedule.cancel()
    schedule.settle(work, "failed")
    assert [(node.key, verdict) for node, verdict in schedule.due()] == [("tidy", "not_run")]


def test_rounds_share_their_names_and_called_steps_take_their_callers():
    plan = plan_of(repeat("loop", [CallStep(id="sub", call="other")], 2), step("end"), other=[step("inner")])
    assert list(plan.steps) == ["loop", "sub", "sub.inner", "end"]
    assert [key for key in plan.nodes if key.endswith("inner")] == ["loop[1].sub.inner", "loop[2].sub.inner"]


def test_a_step_waits_for_the_one_above_or_its_needs_and_for_what_it_reads():
    reader = TemplateStep(id="d", needs=["b"], template="{{ vars.x }}")
    plan = plan_of(step("a", set="x"), step("b", needs=[]), step("c"), reader)
    assert [plan.waits_for(name) for name in "abcd"] == [[], [], ["b"], ["b", "a"]]
