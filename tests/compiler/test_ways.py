"""The same stories, through each way to start a run."""

import dagster as dg
import pytest

DAY = "2026-01-02"
HEAD = "partitions: {daily: 2026-01-01, input: day}\ninputs: {day: string}\ntags: {team: support, tier: 1}\n"


class Way:
    """`start` and `go_on` return Dagster's run."""

    def __init__(self, wf, jobs):
        self.wf, self.jobs = wf, jobs

    def go_on(self, run):
        return self.jobs.from_failure(run)


class Command(Way):
    def start(self, ends):
        self.wf.folder.env["DAGSTER_HOME"] = self.jobs.instance.root_directory
        exits = {"SUCCESS": 0, "FAILURE": 1, "CANCELED": 3}[ends]
        (result,) = self.wf.folder.json("run", "main", "--partitions", f"{DAY}..{DAY}", exits=exits)
        return self.jobs.instance.get_run_by_id(result["run_id"])

    def go_on(self, run):
        self.wf.resume()
        return self.jobs.instance.get_runs(dg.RunsFilter(tags={"wf/run": run.run_id}), limit=1)[0]


class Launch(Way):
    def start(self, ends):
        return self.jobs.launch(inputs={"day": DAY}, ends=ends)


class Materialize(Way):
    def start(self, ends):
        return self.jobs.assets({"dagster/partition": DAY}, ends=ends)


class Backfill(Way):
    """The runs that a backfill asks for, with no daemon. The tests in the browser have a real one."""

    def start(self, ends):
        return self.jobs.assets({"dagster/backfill": "abcdefgh", "dagster/partition": DAY}, ends=ends)

    def go_on(self, run):
        """As the UI goes on from the assets that failed."""
        return self.jobs.from_asset_failure(run, ["main/b"])


@pytest.fixture(params=[Command, Launch, Materialize, Backfill])
def way(request, wf, jobs):
    wf.configure(main={"price": {"input": 100, "output": 100}})
    return request.param(wf, jobs)


def test_a_success_fills_its_partition(way, wf, jobs):
    wf.pipeline(HEAD + "steps: [{id: a, prompt: '{{ inputs.day }}'}, {id: b, template: '{{ input }}!'}]")
    run = way.start("SUCCESS")
    result = wf.folder.json("show", run.run_id)
    assert result["output"] == f"echo: {DAY}!" and float(run.tags["wf/cost_usd"]) == result["usage"]["cost_usd"]
    wanted = {"wf/run": result["run_id"], "wf/status": "succeeded", "wf/partial": "false", "team": "support"}
    wanted |= {"tier": "1", "dagster/partition": DAY, "dagster/partition_set": "main_partition_set"}
    assert wanted.items() <= run.tags.items()
    a, b = (each.materialization for each in jobs.details(run, "ASSET_MATERIALIZATION"))
    versions = {spec.key: spec.code_version for spec in jobs.definitions().resolve_all_asset_specs()}
    assert [(each.partition, each.tags["dagster/code_version"]) for each in (a, b)] == [
        (DAY, versions[each.asset_key]) for each in (a, b)
    ]
    assert (
        int(b.tags["dagster/input_event_pointer/main/a"])
        == jobs.instance.fetch_materializations(a.asset_key, limit=1).records[0].storage_id
    )


def test_a_failure_goes_on_and_pays_for_nothing_twice(way, wf, jobs, server):
    steps = "[{id: a, for_each: [x, y], prompt: '{{ item }}', reuse: false}, {id: b, python: 'tools:check', input: b}]"
    wf.pipeline(f"{HEAD}steps: {steps}")
    wf.spoil("b")
    failed = way.start("FAILURE")
    assert failed.tags["wf/status"] == "failed"
    assert "b is broken" in jobs.details(failed, "STEP_FAILURE")[0].error.message
    wf.mend("b")
    again = way.go_on(failed)
    assert (again.tags["wf/run"], again.tags["wf/status"]) == (failed.tags["wf/run"], "succeeded")
    assert len(server.calls) == 2 and jobs.materialized(again)[-1][0] == "b"


def test_an_approval_waits_and_is_answered_by_its_link(way, wf, jobs):
    wf.pipeline(HEAD + "steps: [{id: gate, approve: 'Ship {{ inputs.day }}?'}, {id: ship, python: 'tools:note'}]")
    waiting = way.start("CANCELED")
    assert (waiting.status.value, waiting.tags["wf/status"]) == ("CANCELED", "waiting")
    ((question, links),) = jobs.questions(waiting)
    assert question == f'Step "gate" asks: Ship {DAY}?'
    answered = jobs.follow(links["approve"], note='It\'s "fine": # go')
    assert wf.notes == [{"approved": True, "note": 'It\'s "fine": # go'}]
    assert (answered.tags["wf/run"], answered.tags["dagster/partition"]) == (waiting.tags["wf/run"], DAY)
    assert jobs.instance.get_run_by_id(waiting.run_id).tags["wf/status"] == "continued"
    assert [name for name, _ in jobs.materialized(answered)] == ["gate", "ship"]
