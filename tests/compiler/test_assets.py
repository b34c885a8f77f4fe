"""Materializing steps, among a team's own assets."""

import dagster as dg
import pytest

from tests.support.jobs import plain
from wf_defs import load_definitions
from wf_defs.execution.cleaning import clean, old_runs
from wf_defs.execution.outputs import as_data
from wf_defs.spec.project import load_project

CHAIN = """
    steps:
      - {id: a, python: "tools:note", input: a}
      - {id: b, python: "tools:check", input: "{{ steps.a.output }}b", expect: output == 'ab'}
      - {id: c, python: "tools:note", input: "{{ steps.b.output }}c"}
"""


def made(result):
    return [event.asset_key.to_user_string() for event in result.get_asset_materialization_events()]


def failure(result):
    (event,) = result.get_step_failure_events()
    return event.event_specific_data.error.to_string()


def taking(key, got, **options):
    @dg.asset(ins={"value": dg.AssetIn(key)}, **options)
    def mine(value) -> None:
        got.append(value)

    return dg.Definitions(assets=[mine])


def test_a_step_is_done_with_what_it_needs_and_only_once(wf, jobs):
    wf.pipeline(CHAIN)
    result = jobs.materialize("main/b")
    assert made(result) == ["main/a", "main/b"]
    assert [(each.check_name, each.passed) for each in result.get_asset_check_evaluations()] == [("expect_1", True)]
    assert made(jobs.materialize("main/c")) == ["main/c"]
    assert wf.notes == ["a", "ab", "abc"]


def test_each_step_that_is_needed_comes_as_it_was_last_made(wf, jobs):
    wf.pipeline("""
        steps:
          - {id: a, template: old}
          - {id: b, template: b, needs: []}
          - {id: c, python: "tools:note", input: "{{ steps.a.output }} {{ steps.b.output }}"}
    """)
    jobs.launch()
    wf.edit("old", "new")
    jobs.materialize("main/a")
    assert made(jobs.materialize("main/c")) == ["main/c"] and wf.notes == ["old b", "new b"]


def test_a_failure_keeps_what_was_done_and_can_be_resumed(wf, jobs):
    wf.pipeline(CHAIN)
    wf.spoil("ab")
    result = jobs.materialize("*main/c", succeeds=False)
    assert made(result) == ["main/a"] and "ab is broken" in failure(result)
    wf.mend("ab")
    assert wf.resume()["output"] == "abc" and wf.notes.count("a") == 1


def test_an_approval_is_answered_after_the_op_has_ended(wf, jobs):
    wf.pipeline("steps: [{id: gate, approve: 'Go?'}, {id: go, template: gone}]")
    assert "wf approve" in failure(jobs.materialize("main/go", succeeds=False))
    assert wf.resume(approve=True)["steps"]["go"]["output"] == "gone"


def test_a_question_does_not_cancel_the_work_of_other_ops(wf, jobs):
    @dg.asset(deps=[dg.AssetKey(["other", "a"])])
    def last() -> None:
        raise ValueError("Its own failure.")

    wf.pipeline("steps: [{id: gate, approve: 'Go?'}]")
    wf.pipeline("steps: [{id: a, template: x}]", "other")
    result = jobs.materialize(dg.AssetSelection.all(), beside=dg.Definitions([last]), succeeds=False)
    run = jobs.instance.get_run_by_id(result.run_id)
    assert (run.status.value, run.tags["wf/status"], made(result)) == ("FAILURE", "waiting", ["other/a"])
    assert "last" in [event.step_key for event in result.get_step_failure_events()]


@pytest.mark.parametrize("config", [{"inputs": {"file": "many.txt"}}, {"set": {"a.read": "many.txt"}}])
def test_a_later_step_is_made_from_the_latest_assets_whatever_their_inputs(wf, jobs, config):
    wf.write("few.txt", "few")
    wf.write("many.txt", "many")
    steps = "steps: [{id: a, read: '{{ inputs.file }}'}, {id: b, python: 'tools:note'}]"
    wf.pipeline(f"inputs: {{file: {{default: few.txt}}}}\n{steps}")
    jobs.launch(**config)
    assert made(jobs.materialize("main/b")) == ["main/b"]
    jobs.materialize("*main/b")
    assert wf.notes == ["many", "many", "few"]


def test_blocks_and_skipped_steps_are_materialized_as_they_ended(wf, jobs):
    wf.pipeline("""
        steps:
          - {id: loop, repeat: {max: 3, until: "round == 2", steps: [{id: draft, template: "r{{ round }}"}]}}
          - {id: never, if: false, template: x}
    """)
    got = []
    result = jobs.materialize(dg.AssetSelection.all(), beside=taking(["main", "draft"], got))
    assert sorted(made(result)) == ["main/draft", "main/loop", "mine"] and got == ["r2"]


def test_a_long_output_reaches_a_hand_written_asset_as_a_list(wf, jobs):
    wf.write("rows.csv", "n,text\n" + f"1,{'x' * 1000}\n" * 9_000)
    wf.pipeline("steps: [{id: a, read: rows.csv}]")
    got = []
    result = jobs.materialize("*mine", beside=taking(["main", "a"], got))
    shown = plain(result.get_asset_materialization_events()[0].materialization.metadata)
    assert (type(got[0]), len(got[0]), shown["dagster/row_count"], len(shown["preview"])) == (list, 9_000, 9_000, 10)


def test_a_block_whose_items_wait_is_answered_from_the_launchpad(wf, jobs):
    wf.pipeline("steps: [{id: each, for_each: [1, 2], steps: [{id: gate, approve: 'Go?'}]}, {id: z, template: x}]")
    first = jobs.launch(ends="CANCELED")
    assert first.tags["wf/status"] == "waiting" and not jobs.materialized(first)
    jobs.launch(resume={"run": first.run_id, "approve": True, "item": 0}, ends="CANCELED")
    last = jobs.launch(resume={"run": first.run_id, "approve": True})
    assert [name for name, _ in jobs.materialized(last)] == ["each", "z"]


def test_a_hand_written_asset_gets_the_latest_real_output(wf, jobs):
    wf.pipeline("inputs: {x: {default: old}}\nsteps: [{id: a, template: '{{ inputs.x }}'}, {id: b, template: b}]")
    got = []
    assert "no output yet" in failure(jobs.materialize("mine", beside=taking(["main", "a"], got), succeeds=False))
    jobs.launch()
    jobs.launch(inputs={"x": "new"})
    jobs.launch(inputs={"x": "trial"}, limit=1)
    jobs.launch(only="b")
    jobs.materialize("mine", beside=taking(["main", "a"], got))
    assert got == ["new"]


def test_a_pipeline_reads_a_hand_written_asset_by_its_io_manager(wf, jobs, tmp_path):
    @dg.asset(io_manager_key="theirs")
    def names():
        return ("x", "y")

    wf.pipeline("steps: [{id: a, read: {asset: names}}, {id: b, python: 'tools:note'}]")
    theirs = dg.Definitions(assets=[names], resources={"theirs": dg.FilesystemIOManager(base_dir=str(tmp_path))})
    assert made(jobs.materialize("*main/b", beside=theirs)) == ["names", "main/a", "main/b"]
    assert wf.notes == [["x", "y"]]


def test_an_asset_that_nothing_defines_is_refused_before_any_step(wf, jobs):
    wf.pipeline("steps: [{id: first, python: 'tools:note', input: x}, {id: a, read: {asset: names}}]")
    assert 'no asset "names"' in failure(jobs.materialize("main/a", succeeds=False))
    assert jobs.launch(ends="FAILURE").tags["wf/status"] == "refused" and not wf.notes


def test_a_pipeline_reads_another_pipelines_step(wf, jobs):
    wf.pipeline("steps: [{id: a, template: [1, 2]}]", "other")
    wf.pipeline("steps: [{id: a, read: {asset: other/a}}]")
    assert made(jobs.materialize("*main/a")) == ["other/a", "main/a"]
    assert wf.run()["output"] == [1, 2]


@pytest.mark.parametrize(
    ("key", "message"),
    [
        ("other/rws", 'Did you mean "rows"'),
        ("main/a", "its own pipeline"),
        ("other/rows", "cycle"),
        ("'{{ run.id }}'", "template"),
    ],
)
def test_a_wrong_key_is_a_mistake(folder, key, message):
    folder.pipeline("steps: [{id: rows, read: {asset: main/a}}]", "other")
    folder.pipeline(f"steps: [{{id: a, read: {{asset: {key}}}}}]")
    (mistake,) = load_project(folder.root).mistakes("main")
    assert message in mistake.message


def test_a_table_becomes_rows_and_a_mere_object_is_refused():
    import pandas
    import pyarrow

    assert as_data(pandas.DataFrame({"k": ["a"], "n": [1]}).groupby("k").sum()) == [{"k": "a", "n": 1}]
    assert as_data({"rows": pyarrow.table({"n": [1, None]})}) == {"rows": [{"n": 1}, {"n": None}]}
    with pytest.raises(TypeError, match="holds a object"):
        as_data([object()])


def test_executing_a_check_alone_keeps_its_result_and_does_no_step(wf, jobs):
    wf.pipeline(CHAIN)
    jobs.launch()
    result = jobs.materialize(dg.AssetSelection.all_asset_checks())
    (check,) = result.get_asset_check_evaluations()
    assert check.passed and plain(check.metadata)["failed_items"] == 0
    assert not made(result) and len(wf.notes) == 3


def test_a_mistake_does_not_keep_a_teams_assets_from_loading(wf, jobs):
    wf.run("steps: [{id: a, template: kept}]")
    wf.pipeline("steps: [{id: a, templat: kept}]")
    got = []
    jobs.materialize("mine", beside=taking(["main", "a"], got))
    assert got == ["kept"]


def test_an_automation_condition_asks_for_the_steps_after_a_teams_asset(wf, jobs):

    wf.pipeline("steps: [{id: a, read: {asset: fresh_names}}, {id: b, template: x}]")
    eager = load_definitions(wf.root).map_resolved_asset_specs(
        func=lambda spec: spec.replace_attributes(automation_condition=dg.AutomationCondition.eager()),
        selection="group:main",
    )
    defs = dg.Definitions.merge(eager, dg.Definitions(assets=[dg.asset(list, name="fresh_names")]))
    with dg.DagsterInstance.ephemeral() as instance:
        before = dg.evaluate_automation_conditions(defs, instance)
        instance.report_runless_asset_event(dg.AssetMaterialization("fresh_names"))
        assert (
            before.total_requested,
            dg.evaluate_automation_conditions(defs, instance, cursor=before.cursor).total_requested,
        ) == (0, 2)


def test_a_clean_drops_a_run_of_assets_from_dagster_unless_it_holds_a_teams_own(wf, jobs):
    wf.pipeline("steps: [{id: a, template: x}]")
    runs = [jobs.materialize("main/a"), jobs.materialize("*mine", beside=taking(["main", "a"], []))]
    assert clean(wf.root, old_runs(wf.root, age_s=0, keep=0), keep_answers=False).runs == 2
    assert [jobs.instance.has_run(each.run_id) for each in runs] == [False, True]
