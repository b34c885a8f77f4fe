"""`partitions`: their keys, and the ways to fill one."""

from datetime import UTC, datetime

import dagster as dg
import pytest

from tests.compiler.test_assets import failure, made, taking
from wf_defs import UsageError, load_definitions, run_pipeline
from wf_defs.execution.partitions import partitions_definition, partitions_read
from wf_defs.execution.tags import whole_run
from wf_defs.spec.project import load_project


def by(partitions, more=""):
    steps = "steps: [{id: a, template: '{{ inputs.day }}'}]"
    return f"partitions: {{{partitions}, input: day}}\ninputs: {{day: string}}\n{more}\n{steps}"


@pytest.mark.parametrize(
    ("written", "first", "wrong"),
    [
        ("daily: 2026-01-01", ["2026-01-01", "2026-01-02"], "2026-1-2"),
        ("daily: '2026-01-01', timezone: Asia/Tokyo", ["2026-01-01", "2026-01-02"], "2025-12-31"),
        ("hourly: 2026-01-01 23:00", ["2026-01-01-23:00", "2026-01-02-00:00"], "2026-01-02-00:30"),
        ("weekly: 2026-01-01", ["2026-01-01", "2026-01-08"], "2026-01-04"),
        ("monthly: 2026-01-15", ["2026-01-15", "2026-02-15"], "2026-02-01"),
        ("values: [eu, 2]", ["eu", "2"], "us"),
    ],
)
def test_wf_and_dagster_agree_on_the_keys(folder, written, first, wrong):
    folder.pipeline(by(written))
    pipeline = load_project(folder.root).pipeline("main")
    keys = partitions_definition(pipeline).get_partition_keys(current_time=datetime(2026, 4, 1, tzinfo=UTC))
    assert keys[:2] == first and not any(map(pipeline.partitions.key_problem, keys))
    assert pipeline.partitions.between(keys[0], keys[-1]) == keys
    with pytest.raises(UsageError, match="comes after"):
        pipeline.partitions.between(keys[1], keys[0])
    assert wrong not in keys and pipeline.partitions.key_problem(wrong)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (by("daily: soon"), "write the date"),
        (by("daily: 2026-01-01, values: [a]"), "exactly one"),
        (by("monthly: 2026-01-31"), "day 31"),
        (by("values: [a, a]"), "twice"),
        (by("daily: 2026-01-01, timezone: Mars"), "no time zone"),
        (by("daily: 2026-01-01").replace("input: day", "input: date"), "Declare `date"),
        (by("values: [a]", "triggers: [{cron: '@daily', lookback: 1}]"), "`lookback` needs"),
        (by("values: [a]", "tags: {wf/run: x}"), "sets the tag"),
        (by("values: [a]", "tags: {my team: x}"), "may hold"),
        (by("values: [a]", "pool: two words"), "no spaces"),
    ],
)
def test_mistakes(folder, text, message):
    folder.pipeline(text)
    (mistake,) = load_project(folder.root).mistakes("main")
    assert message in mistake.message


def test_a_run_fills_the_partition_of_its_input(wf, jobs):
    wf.pipeline(by("daily: 2026-01-01"))
    run = jobs.instance.get_run_by_id(wf.run(inputs={"day": "2026-01-02"})["run_id"])
    (event,) = jobs.details(run, "ASSET_MATERIALIZATION")
    assert event.materialization.partition == run.tags["dagster/partition"] == "2026-01-02"
    jobs.materialize("main/a", partition_key="2026-01-03")
    got, two_days = [], dg.DailyPartitionsDefinition("2026-01-02", "2026-01-04")
    jobs.materialize("mine", beside=taking(["main", "a"], got, partitions_def=two_days), partition_key="2026-01-02")
    assert got == ["2026-01-02"]
    with pytest.raises(UsageError, match="the first is 2026-01-01"):
        wf.run(inputs={"day": "monday"})


@pytest.mark.parametrize(
    ("own", "key", "theirs", "read"),
    [
        ("weekly: 2026-01-05", "2026-01-05", "daily: 2026-01-01", [f"2026-01-{day:02}" for day in range(5, 12)]),
        ("weekly: 2026-01-05", "2026-01-05", "daily: 2026-01-10", ["2026-01-10", "2026-01-11"]),
        ("weekly: 2099-01-05", "2099-01-05", "daily: 2026-01-01", [f"2099-01-{day:02}" for day in range(5, 12)]),
        ("daily: 2026-01-01", "2026-01-07", "weekly: 2026-01-05", ["2026-01-05"]),
        ("daily: 2026-01-01", "2026-01-07", "hourly: 2026-01-01", [f"2026-01-07-{hour:02}:00" for hour in range(24)]),
        ("weekly: 2026-01-05", "2026-01-26", "monthly: 2026-01-01", ["2026-01-01", "2026-02-01"]),
        ("values: [eu]", "eu", "values: [eu, us]", ["eu"]),
    ],
)
def test_a_period_reads_all_that_overlap_with_it(folder, own, key, theirs, read):
    folder.pipeline(by(own))
    folder.pipeline(by(theirs), "other")
    project = load_project(folder.root)
    definition = partitions_definition(project.pipeline("other"), open_ended=True)
    assert partitions_read(project.pipeline("main"), key, "other/a", definition) == read


def test_a_week_with_a_day_missing_fails_and_names_it(wf):
    wf.pipeline(by("daily: 2026-01-10"), "days")
    wf.pipeline(by("weekly: 2026-01-05").replace("template: '{{ inputs.day }}'", "read: {asset: days/a}"))
    run_pipeline("days", {"day": "2026-01-10"}, project=wf.root)
    failed = wf.run(inputs={"day": "2026-01-05"}, ends="failed")
    assert "partition 2026-01-11" in failed["errors"][0]["message"]
    run_pipeline("days", {"day": "2026-01-11"}, project=wf.root)
    assert wf.resume(run=failed["run_id"])["output"] == {day: day for day in ("2026-01-10", "2026-01-11")}


def test_a_range_goes_on_after_a_failure_and_exits_with_the_worst(wf):
    wf.pipeline(by("values: [a, b, c]").replace("template:", "python: 'tools:check', input:"))
    wf.spoil("b")
    results = wf.folder.json("run", "main", "--partitions", "a..c", exits=1)
    assert [each["status"] for each in results] == ["succeeded", "failed", "succeeded"]
    heading, newest, *_ = wf.folder.wf("runs").stdout.splitlines()
    assert (heading.split()[-1], newest.split()[-1]) == ("PARTITION", "c")


def test_dagsters_command_takes_a_range(wf, jobs):
    wf.pipeline(by("values: [a, b, c]"))
    wf.folder.env["DAGSTER_HOME"] = jobs.instance.root_directory
    command = "dagster asset materialize -m wf_defs.definitions --select main/a --partition-range b...c"
    wf.folder.execute(*command.split())
    (run,) = jobs.instance.get_runs(dg.RunsFilter(tags={"dagster/asset_partition_range_start": "b"}))
    filled = [each.materialization for each in jobs.details(run, "ASSET_MATERIALIZATION")]
    assert sorted((each.partition, each.metadata["preview"].value) for each in filled) == [("b", "b"), ("c", "c")]


def test_a_range_with_a_failed_partition_does_not_pass_for_a_success_of_its_pipeline(wf, jobs):
    wf.pipeline(by("values: [a, b]").replace("template:", "python: 'tools:check', input:"))
    wf.spoil("a")
    ends = {"dagster/asset_partition_range_start": "a", "dagster/asset_partition_range_end": "b"}
    run = jobs.assets(ends, ends="FAILURE")
    assert wf.notes == ["a", "b"] and whole_run("main", "failed", run.run_id) in run.tags.items()


def test_a_partition_that_waits_beside_other_ops_is_not_counted_as_done(wf, jobs):
    wf.pipeline(by("values: [a]").replace("template:", "approve:"))
    # Dagster runs the ops of one level in the order of their names.
    theirs = dg.Definitions([dg.asset(lambda: 1, name="zzz")])
    job = dg.Definitions.merge(jobs.definitions(), theirs).resolve_implicit_global_asset_job_def()
    result = job.execute_in_process(instance=jobs.instance, partition_key="a", raise_on_error=False)
    run = jobs.instance.get_run_by_id(result.run_id)
    assert (run.is_success, run.tags["wf/status"], made(result)) == (False, "waiting", ["zzz"])
    assert failure(result).startswith("Waiting for approval")


def test_the_job_has_partitions_and_keeps_its_flat_config(wf):
    wf.pipeline(by("values: [eu, us]"))
    with_loggers = dg.Definitions(loggers={"console": dg.colored_console_logger})
    job = dg.Definitions.merge(load_definitions(wf.root), with_loggers).resolve_job_def("main")
    assert job.partitions_def.get_partition_keys() == ["eu", "us"]
    assert dg.validate_run_config(job, {**job.partitioned_config.get_run_config_for_partition_key("us"), "limit": 1})


@pytest.mark.parametrize(
    ("partitions", "inputs", "days"),
    [
        ("daily: 2026-01-01", "{}", ["2026-03-04"]),
        ("daily: 2026-03-05", "{}", []),
        ("daily: 2026-01-01", "{day: '{{ run.date }}'}", ["2026-03-05"]),
        ("daily: 2026-03-03", "{}, lookback: 2", ["2026-03-03", "2026-03-04"]),
        ("daily: 2026-01-01", "{day: '{{ run.date }}'}, lookback: 1", ["2026-03-04", "2026-03-05"]),
        ("values: [eu, us]", "{}", ["eu", "us"]),
    ],
)
def test_a_tick_fills_the_last_complete_partition(wf, jobs, partitions, inputs, days):
    wf.pipeline(by(partitions, f"triggers: [{{cron: '0 6 * * *', inputs: {inputs}}}]"))
    repository = load_definitions(wf.root).get_repository_def()
    context = dg.build_schedule_context(jobs.instance, datetime(2026, 3, 5, 6, tzinfo=UTC), repository_def=repository)
    requests = repository.schedule_defs[0].evaluate_tick(context).run_requests
    assert [each.run_config["inputs"]["day"] for each in requests] == days
