"""Triggers on a real Dagster instance. `Daemon` does with a tick what Dagster's daemon does, but launches nothing."""

import json
import os
import socket
import sys
import time
from datetime import UTC, datetime

import dagster as dg
import pytest

from tests.support.project import wait_for
from wf_defs.compiler.triggers import files, trigger_definitions
from wf_defs.engine.runs.storage import open_storage
from wf_defs.execution.tags import whole_run
from wf_defs.spec.project import load_project
from wf_resources.errors import StorageError

Status = dg.DagsterRunStatus


def job_named(name):
    @dg.op(name=f"{name}_op")
    def nothing():
        pass

    @dg.job(name=name, config=dg.ConfigMapping(lambda _: {}, {"inputs": dg.Permissive()}))
    def job():
        nothing()

    return job


class Daemon:
    def __init__(self, folder, instance):
        self.folder, self.instance = folder, instance
        self.cursors = {}
        self.skipped = None
        folder.pipeline("steps: [{id: a, template: x}]", name="up-stream")

    def load(self, *triggers):
        inputs = {"file": {"default": ""}, "language": {"default": "en"}, "count": {"type": "integer", "default": 1}}
        self.folder.pipeline(
            json.dumps({"inputs": inputs, "triggers": triggers, "steps": [{"id": "a", "template": 1}]})
        )
        self.job = job_named("main")
        self.schedules, self.sensors = trigger_definitions(load_project(self.folder.root), {"main": self.job})

    def ask(self):
        (sensor,) = self.sensors
        with dg.build_sensor_context(self.instance, cursor=self.cursors.get(sensor.name)) as context:
            tick = sensor.evaluate_tick(context)
        self.cursors[sensor.name], self.skipped = tick.cursor, tick.skip_message
        return tick.run_requests

    def ask_schedule(self):
        with dg.build_schedule_context(self.instance, datetime.now(UTC)) as context:
            return self.schedules[0].evaluate_tick(context).run_requests

    def tick(self, status=Status.SUCCESS):
        """The inputs of the runs that were asked for."""
        requests = self.ask()
        for request in requests:
            self.add_run({**request.tags, "dagster/run_key": request.run_key}, status)
        return [request.run_config["inputs"] for request in requests]

    def add_run(self, tags, status, job="main", **more):
        return self.instance.add_run(dg.DagsterRun(job, tags=tags, status=status, **more))

    def end(self, run, event=dg.DagsterEventType.RUN_SUCCESS):
        self.instance.report_dagster_event(dg.DagsterEvent(event.value, run.job_name), run.run_id)
        return run


@pytest.fixture(scope="module")
def instance(tmp_path_factory):
    with dg.DagsterInstance.local_temp(str(tmp_path_factory.mktemp("dagster"))) as made:
        yield made


@pytest.fixture
def daemon(folder, instance):
    instance.run_storage.wipe()
    return Daemon(folder, instance)


@pytest.fixture
def inbox(daemon, monkeypatch):
    """Watches `inbox/*.csv`, with no wait for a file to settle."""
    monkeypatch.setattr(files, "QUIET_S", 0)
    daemon.load(watch("inbox/*.csv"))
    return daemon


def watch(pattern, **inputs):
    return {"files": pattern, "input": "file", "inputs": inputs}


def names(inputs):
    return sorted(each["file"] for each in inputs)


def test_all_are_on_and_keep_their_names_when_reordered(daemon):
    triggers = [{"cron": "0 6 * * *"}, {"cron": "@hourly"}, {"after": "up-stream"}, watch("a/*"), watch("b/*")]
    triggers += [{"after": "up-stream", "status": "failed"}, {"cron": "0 6 * * *", "timezone": "UTC"}]
    daemon.load(*triggers)
    before = {each.name: each.default_status.value for each in (*daemon.schedules, *daemon.sensors)}
    daemon.load(*reversed(triggers))
    assert before == dict.fromkeys((each.name for each in (*daemon.schedules, *daemon.sensors)), "RUNNING")
    assert (len(daemon.schedules), len(daemon.sensors)) == (2, 3)


def test_cron_passes_its_zone_and_inputs(daemon):
    daemon.load({"cron": "0 6 * * MON-FRI", "timezone": "Asia/Tokyo", "inputs": {"language": "ja"}})
    assert daemon.schedules[0].execution_timezone == "Asia/Tokyo"
    assert [request.run_config for request in daemon.ask_schedule()] == [{"inputs": {"language": "ja"}}]


@pytest.mark.parametrize(
    "line",
    ["@annually", "@midnight", "0 0 L * *", "0 0 ? * mon#2", "0 0 * * L5", "5/15 * * JAN,dec 7", "0  22-2 29 2 *"],
)
def test_a_cron_line_that_passes_the_check_loads(daemon, line):
    daemon.load({"cron": line})
    assert daemon.ask_schedule()


@pytest.mark.parametrize("status", Status)
def test_a_tick_is_skipped_only_while_the_last_run_goes_on(daemon, status):
    daemon.load({"cron": "* * * * *"})
    daemon.add_run({}, Status.STARTED)
    daemon.add_run(daemon.ask_schedule()[0].tags, status, remote_job_origin=origin("wf", "main"))
    assert (not daemon.ask_schedule()) == (status.name in ("QUEUED", "STARTING", "STARTED", "CANCELING"))


@pytest.mark.parametrize(
    ("status", "tags", "ticks"),
    [(Status.STARTING, {}, 1), (Status.STARTED, {}, 1), (Status.STARTED, {"wf/run": "a"}, 0), (Status.QUEUED, {}, 0)],
)
def test_a_run_that_died_at_launch_does_not_block_for_ever(daemon, monkeypatch, status, tags, ticks):
    daemon.load({"cron": "* * * * *"})
    daemon.add_run({**daemon.ask_schedule()[0].tags, **tags}, status, remote_job_origin=origin("wf", "main"))
    later = time.time() + 3600
    monkeypatch.setattr(time, "time", lambda: later)
    assert len(daemon.ask_schedule()) == ticks


def origin(location, job):
    from dagster._core.remote_origin import RegisteredCodeLocationOrigin, RemoteJobOrigin, RemoteRepositoryOrigin

    return RemoteJobOrigin(RemoteRepositoryOrigin(RegisteredCodeLocationOrigin(location), "__repository__"), job)


def test_a_tick_is_skipped_while_the_last_run_is_resumed(daemon):
    daemon.load({"cron": "* * * * *"})
    daemon.add_run({**daemon.ask_schedule()[0].tags, "wf/run": "first"}, Status.FAILURE)
    resume = daemon.add_run({"wf/run": "first"}, Status.STARTED)
    assert not daemon.ask_schedule()
    daemon.end(resume)
    assert daemon.ask_schedule()


def test_a_file_starts_one_run_and_a_change_another(inbox):
    assert inbox.tick() == []
    inbox.folder.write("inbox/a.csv", "1")
    inbox.folder.write("inbox/B {{ é }}.CSV", "1")
    inbox.folder.write("inbox/other.txt", "1")
    assert names(inbox.tick()) == ["inbox/B {{ é }}.CSV", "inbox/a.csv"]
    assert inbox.tick() == []
    inbox.folder.write("inbox/a.csv", "12")
    assert inbox.tick() == [{"file": "inbox/a.csv"}]
    assert inbox.tick() == []


def test_a_file_is_not_started_again_after_edits_a_lost_cursor_or_a_clean(inbox):
    inbox.folder.write("inbox/a.csv", "1")
    inbox.folder.write("inbox/b.txt", "1")
    assert names(inbox.tick()) == ["inbox/a.csv"]
    inbox.tick()
    inbox.instance.run_storage.wipe()
    inbox.cursors.clear()
    inbox.load(watch("elsewhere/*"), watch("./inbox/*", language="de"), watch("inbox/*.txt", language="de"))
    assert inbox.tick() == [{"language": "de", "file": "inbox/b.txt"}]


@pytest.mark.slow
def test_a_shared_database_keeps_the_record_of_started_files(inbox, postgres_url):
    inbox.folder.configure(storage={"database": postgres_url})
    inbox.folder.write("inbox/a.csv", "1")
    assert [len(inbox.tick()), len(inbox.tick())] == [1, 0]
    inbox.instance.run_storage.wipe()
    assert inbox.tick() == []
    assert not (inbox.folder.root / ".wf/triggers.db").exists()


def test_a_request_that_made_no_run_comes_again_under_its_key(inbox):
    inbox.folder.write("inbox/a.csv", "1")
    (lost,) = inbox.ask()
    inbox.add_run({"dagster/run_key": lost.run_key}, Status.NOT_STARTED)
    assert [request.run_key for request in inbox.ask()] == [lost.run_key]


def test_triggers_with_other_inputs_each_get_the_file(inbox):
    inbox.load(watch("inbox/*", language="de"), watch("inbox/*", language="fr"))
    inbox.folder.write("inbox/a.csv", "1")
    assert [inputs["language"] for inputs in inbox.tick()] == ["de", "fr"]


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("inbox/**", ["a.csv", "deep/b.csv"]),
        ("inbox/", ["a.csv", "deep/b.csv"]),
        ("inbox/*", ["a.csv"]),
        ("inbox/a.csv", ["a.csv"]),
        ("inbox/*.tmp", ["a.tmp"]),
        ("inbox/missing.csv", []),
    ],
)
def test_hidden_and_temporary_files_are_passed_over(inbox, pattern, expected):
    litter = [".a.csv", "~$a.csv", "c.csv.part", "a.tmp", "a.csv~", "x.CRDOWNLOAD", ".sync/b.csv", "Thumbs.db"]
    for name in ("a.csv", "deep/b.csv", *litter):
        inbox.folder.write(f"inbox/{name}", "1")
    inbox.folder.write("inbox/c.csv", "")
    inbox.load(watch(pattern))
    assert names(inbox.tick()) == [f"inbox/{name}" for name in expected]


def test_a_folder_outside_the_project_may_be_hidden(inbox, tmp_path):
    (tmp_path / ".drop").mkdir()
    (tmp_path / ".drop/a.csv").write_text("1")
    inbox.load(watch(f"{tmp_path}/.drop/*.csv"))
    assert names(inbox.tick()) == [f"{tmp_path}/.drop/a.csv"]


@pytest.mark.parametrize("dated", [0, 4_000_000_000])
def test_a_file_waits_until_it_has_stopped_changing_whatever_its_date(daemon, monkeypatch, dated):
    daemon.load(watch("inbox/*"))
    start = time.time()
    for seconds, content, started in [(0, "1", 0), (11, "12", 0), (16, "12", 0), (22, "12", 1)]:
        os.utime(daemon.folder.write("inbox/a.csv", content), (dated, dated))
        monkeypatch.setattr(time, "time", lambda seconds=seconds: start + seconds)
        assert len(daemon.tick()) == started


@pytest.mark.skipif(sys.platform != "linux", reason="leases are Linux's")
def test_a_file_waits_while_its_writer_has_it_open(inbox):
    path = inbox.folder.write("inbox/a.csv", "1")
    with path.open("a"):
        assert inbox.tick() == []
    with path.open():
        assert names(inbox.tick()) == ["inbox/a.csv"]


def test_many_files_go_oldest_first_and_swamp_neither_cursor_nor_queue(inbox):
    for number in range(2000):
        os.utime(inbox.folder.write(f"inbox/{number}.csv", "1"), (5000 - number, 5000 - number))
    assert names(inbox.tick(Status.STARTED)) == [f"inbox/{number}.csv" for number in range(1990, 2000)]
    assert inbox.tick() == []
    assert inbox.skipped == "Files waiting for one of 10 runs to end: 1,990."
    assert len(*inbox.cursors.values()) < 4000
    inbox.end(inbox.instance.get_runs()[0])
    assert names(inbox.tick()) == ["inbox/1989.csv"]


def test_a_newer_cursor_is_refused(inbox):
    inbox.cursors["main__files"] = '{"version": 2}'
    with pytest.raises(StorageError, match="format version 2"):
        inbox.tick()


def upstream(daemon, event=dg.DagsterEventType.RUN_SUCCESS, tags=None, job="up_stream", **more):
    return daemon.end(daemon.add_run(tags or {}, Status.STARTED, job, **more), event)


def test_after_starts_a_run_for_each_success_since_it_was_loaded(daemon):
    upstream(daemon)
    daemon.load({"after": "up-stream", "inputs": {"language": "de"}})
    upstream(daemon)
    upstream(daemon, remote_job_origin=origin("wf", "up_stream"))
    assert daemon.tick() == [{"language": "de"}] * 2
    assert daemon.tick() == []


def test_after_catches_up_on_what_ended_while_the_daemon_was_down(daemon):
    daemon.load({"after": "up-stream"})
    assert daemon.tick() == []
    ended = upstream(daemon)
    daemon.load({"after": "up-stream"})
    assert [request.run_key for request in daemon.ask()] == [ended.run_id]


def test_after_goes_on_when_all_runs_were_deleted(daemon):
    daemon.load({"after": "up-stream"})
    ended = [upstream(daemon), upstream(daemon)]
    assert len(daemon.tick()) == 2
    for run in ended:
        daemon.instance.delete_run(run.run_id)
    upstream(daemon)
    assert len(daemon.tick()) == 1


def test_after_passes_over_partial_runs_other_jobs_and_other_endings(daemon):
    daemon.load({"after": "up-stream"})
    upstream(daemon, tags={"wf/partial": "true"})
    upstream(daemon, job="other")
    upstream(daemon, remote_job_origin=origin("another team", "up_stream"))
    upstream(daemon, dg.DagsterEventType.RUN_FAILURE)
    assert daemon.tick() == []


def test_a_refused_launch_is_a_failure_only_if_a_trigger_made_it(daemon):
    daemon.load({"after": "up-stream", "status": "failed"})
    failure = dg.DagsterEventType.RUN_FAILURE
    upstream(daemon, failure, {"wf/status": "refused"})
    unattended = upstream(daemon, failure, {"wf/status": "refused", "wf/trigger": "up_stream__files"})
    assert [request.run_key for request in daemon.ask()] == [unattended.run_id]


def test_a_whole_float_reaches_dagster_as_an_integer(inbox):
    given = {"inputs": {"count": 2.0}}
    inbox.folder.write("inbox/a.csv", "x")
    for trigger in ({"cron": "@daily"}, {"after": "up-stream"}, {"files": "inbox"}):
        inbox.load(trigger | given)
        upstream(inbox)
        (request,) = inbox.ask_schedule() if inbox.schedules else inbox.ask()
        assert repr(request.run_config) == "{'inputs': {'count': 2}}"


def test_after_a_failure_covers_timeouts_and_deaths_but_no_wait_or_cancel(daemon):
    daemon.load({"after": "up-stream", "status": "failed"})
    failure = dg.DagsterEventType.RUN_FAILURE
    failed = [upstream(daemon, failure, tags) for tags in ({"wf/status": "failed"}, {"wf/status": "timed_out"}, {})]
    upstream(daemon)
    upstream(daemon, failure, {"wf/status": "canceled"})
    upstream(daemon, dg.DagsterEventType.RUN_CANCELED, {"wf/status": "waiting"})
    assert [request.run_key for request in daemon.ask()] == [run.run_id for run in failed]


@pytest.mark.slow
def test_a_real_daemon_starts_only_the_file_that_an_earlier_one_has_not(inbox, folder):
    reads = "steps: [{id: text, read: '{{ inputs.file }}'}]"
    folder.pipeline(f"inputs: {{file: string}}\ntriggers: [{{files: inbox/*.txt, input: file}}]\n{reads}", "import")
    folder.pipeline("{triggers: [{after: import}], steps: [{id: a, template: x}]}")
    folder.write("dagster.yaml", "run_queue: {dequeue_interval_seconds: 1}")
    folder.write("inbox/first.txt", "first")
    _, inbox.sensors = trigger_definitions(load_project(folder.root), {"import": job_named("import_")})
    assert [len(inbox.tick()), len(inbox.tick())] == [1, 0]

    def runs():
        with open_storage(folder.root) as storage:
            return sorted((run["pipeline"], run["status"]) for run in storage.journal.runs())

    folder.write("inbox/second.txt", "second")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    folder.start("wf", "ui", "--port", str(port))
    wait_for(lambda: time.sleep(0.5) or ("main", "succeeded") in runs(), 200)
    folder.close()
    assert runs() == [("import", "succeeded"), ("main", "succeeded")]
    (imported,) = folder.json("runs", "-p", "import")
    assert imported["inputs"] == {"file": "inbox/second.txt"}


def test_a_file_whose_run_failed_to_start_is_tried_again_after_a_pause(inbox, monkeypatch):
    inbox.folder.write("inbox/a.csv", "1")
    assert len(inbox.tick(Status.STARTING)) == 1 and not inbox.tick()
    inbox.end(inbox.instance.get_runs()[0], dg.DagsterEventType.RUN_FAILURE)
    assert not inbox.tick()
    monkeypatch.setattr(files, "RETRY_S", 0)
    assert [len(inbox.tick(status)) for status in (Status.FAILURE, Status.SUCCESS, Status.SUCCESS)] == [1, 1, 0]
    assert len({run.tags["dagster/run_key"] for run in inbox.instance.get_runs()}) == 3


@pytest.mark.parametrize("tags", [{"wf/run": "x"}, {"wf/status": "refused"}])
def test_a_file_whose_run_began_or_was_refused_is_not_tried_again(inbox, monkeypatch, tags):
    monkeypatch.setattr(files, "RETRY_S", 0)
    inbox.folder.write("inbox/a.csv", "1")
    (request,) = inbox.ask()
    inbox.add_run({"dagster/run_key": request.run_key, **tags}, Status.FAILURE)
    assert not inbox.ask() and not inbox.ask()


def test_a_triggers_inputs_get_the_date(inbox):
    inbox.load(watch("inbox/*.csv", language="on {{ run.date }}"))
    inbox.folder.write("inbox/a.csv", "1")
    before = datetime.now(UTC).date()
    assert inbox.tick()[0]["language"] in (f"on {before}", f"on {datetime.now(UTC).date()}")


@pytest.mark.parametrize("event", ["RUN_SUCCESS", "RUN_FAILURE", "RUN_CANCELED"])
def test_materializing_a_whole_pipeline_sets_off_after_once_however_the_other_assets_ended(daemon, event):
    daemon.load({"after": "up-stream"})
    run_id = dg.DagsterRun("main").run_id
    tags = dict([whole_run("up_stream", "succeeded", run_id)])
    upstream(daemon, dg.DagsterEventType[event], tags, "__ASSET_JOB", run_id=run_id)
    for of_a_later_run in (tags, {}):
        upstream(daemon, tags=of_a_later_run, job="__ASSET_JOB")
    assert [request.run_key for request in daemon.ask()] == [run_id]
